#include "ops/kernels/normalize.hpp"

#include "ops/kernels/backend.hpp"
#include "ops/kernels/channel_maps.hpp"
#include "ops/state.hpp"

namespace caffeine::ops {
namespace {

template <class F>
void run(F /*form*/, Backend on, const Moments& k) {
  using Values = typename F::Values;
  const auto x = F::in(k.x);
  const Rows<typename F::R, F::lanes> moments(k.moments, k.moments.mutable_data());
  Extent extent = Extent::of(k.x);
  extent.backwards = true;
  const auto totals = Totals<typename F::R, 2>::of(k.moments);
  sweep<F::lanes>(on, extent, totals, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    // Sums around a value of the data keep the variance exact when the mean is far from 0.
    const Values pivot = x.load(0, c);
    std::array<Values, 2> sums{};
    CAFFEINE_UNROLL(4)
    for (const int pixel : pixels) {
      const Values offset = x.load(pixel, c) - pivot;
      sums = {sums[0] + offset, sums[1] + offset * offset};
    }
    if (pixels.leads) moments.store(2, c, pivot);
    return sums;
  });
}

template <class F>
void run(F /*form*/, Backend on, const Normalize& k) {
  constexpr int V = F::lanes;
  const auto x = F::in(k.x);
  const auto addend = F::in(k.addend);
  const auto y = F::out(k.y);
  const MapView<F> map(k.map, k.samples);
  const Rows<typename F::R, V> saved(k.saved, k.saved.mutable_data());
  auto* mask = k.mask.mutable_data<uint8_t>();
  const int packs = Extent::of(k.y).packs;
  const bool relu = k.relu;
  const auto totals = Totals<typename F::R, 1>::of(k.sums);
  Extent extent = Extent::of(k.y);
  extent.backwards = true;
  sweep<V>(on, extent, totals, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    std::array<typename F::Values, 1> sums{};
    const auto channel = map.at(c);
    if (saved && pixels.leads) channel.save(saved, c);
    const auto fetch = [&](int pixel) { return fetch_pair(x, addend, pixel, c); };
    pipeline<sizeof(typename F::Type) == 2 ? 4 : 2>(
        pixels, fetch, [&](int pixel, const auto& loaded) {
          auto values = (widen(loaded[0]) - channel.mean) * channel.scale + channel.shift;
          if (addend) values = values + widen(loaded[1]);
          if (relu) values = rectify(values);
          y.store(pixel, c, values);
          sums[0] = sums[0] + values;
          if (mask != nullptr) mask[int64_t{pixel} * packs + c / V] = signs_of(values);
        });
    return sums;
  });
}

template <class F>
void run(F form, Backend on, const Signs& k) {
  const auto x = F::in(k.x);
  auto* mask = k.mask.mutable_data<uint8_t>();
  const int packs = Extent::of(k.x).packs;
  sweep(form, on, k.x, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    pipeline(
        pixels, [&](int pixel) { return x.pack(pixel, c); },
        [&](int pixel, const auto& pack) {
          mask[int64_t{pixel} * packs + c / F::lanes] = signs_of(widen(pack));
        });
  });
}

template <class F>
void run(F form, Backend on, const NormalizeBackward& k) {
  const GradientMap<F> map(k);
  Sink beyond_addend = k.dx;
  beyond_addend.addend = {};
  if (!beyond_addend.plain()) {
    const SinkView sink(form, k.dx);
    sweep(form, on, k.dx, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
      const auto channel = map.start(c, pixels.leads);
      return sink.fill(c, pixels,
                       [&](int pixel) { return map.apply(channel, map.fetch(pixel, c)); });
    });
    return;
  }
  // The usual case leaves the sink's registers free for more loads in flight.
  const auto dx = F::out(k.dx.tensor);
  const auto addend = F::in(k.dx.addend);
  Extent extent = Extent::of(k.dy);
  extent.backwards = true;
  if (!k.dx) extent.pixels = 1;
  sweep<F::lanes>(
      on, extent, Totals<typename F::R, 0>{}, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
        const auto channel = map.start(c, pixels.leads);
        if (!dx) return;
        const auto fetch = [&](int pixel) {
          return std::pair(map.fetch(pixel, c),
                           addend ? addend.pack(pixel, c) : Pack<typename F::Type, F::lanes>{});
        };
        pipeline<sizeof(typename F::Type) == 2 ? 2 : 1>(
            pixels, fetch, [&](int pixel, const auto& loaded) {
              dx.store(pixel, c, map.apply(channel, loaded.first) + widen(loaded.second));
            });
      });
}

template <class F>
void run(F /*form*/, Backend on, const FoldChannelMap& k) {
  const MapView<F> map(k.map, 1);
  const auto bias = F::per_channel(k.bias);
  auto* scale = k.scale.mutable_data<typename F::R>();
  auto* shift = k.shift.mutable_data<typename F::R>();
  for_each(on, k.scale.count(), [=] CAFFEINE_KERNEL(int64_t index) {
    const auto c = static_cast<int>(index);
    const auto channel = map.at(c);
    store(scale + c, channel.scale);
    store(shift + c, (bias.load(c) - channel.mean) * channel.scale + channel.shift);
  });
}

template <class R>
struct RunningLayer {
  const R* saved;
  R* mean_sum;
  R* variance_sum;
  R* factor;
  int pitch;
  int channels;
  R fraction;
  R unbias;
};

template <class F>
void run(F /*form*/, Backend on, const UpdateRunningStatistics& k) {
  using R = typename F::R;
  std::array<RunningLayer<R>, UpdateRunningStatistics::kMostLayers> layers{};
  std::ranges::transform(k.layers, layers.begin(), [](const UpdateRunningStatistics::Entry& layer) {
    const auto samples = static_cast<R>(layer.samples);
    return RunningLayer<R>{layer.saved.data<R>(),
                           layer.mean_sum.mutable_data<R>(),
                           layer.variance_sum.mutable_data<R>(),
                           layer.factor.mutable_data<R>(),
                           static_cast<int>(layer.saved.shape[2]),
                           static_cast<int>(layer.mean_sum.count()),
                           layer.fraction,
                           samples > 1 ? samples / (samples - 1) : 1};
  });
  const auto* status = k.status.data<Status>();
  for_each_block(on, std::ssize(k.layers), [=] CAFFEINE_KERNEL(int64_t block, Team team) {
    if (status->code != Status::ok) return;
    const RunningLayer<R>& layer = layers[block];
    for (int c = team.lane; c < layer.channels; c += team.width) {
      const R variance = layer.saved[kSavedVariance * layer.pitch + c] * layer.unbias;
      layer.mean_sum[c] = layer.fraction * layer.mean_sum[c] + layer.saved[c];
      layer.variance_sum[c] = layer.fraction * layer.variance_sum[c] + variance;
    }
    if (team.lane == 0) *layer.factor = layer.fraction * *layer.factor + 1;
  });
}

}  // namespace

CAFFEINE_LAUNCH(Moments, with_form, x)
CAFFEINE_LAUNCH(Signs, with_form, x)
CAFFEINE_LAUNCH(Normalize, with_form, x)
CAFFEINE_LAUNCH(NormalizeBackward, with_form, dy)
CAFFEINE_LAUNCH(FoldChannelMap, with_planar_form, scale)
CAFFEINE_LAUNCH(UpdateRunningStatistics, with_planar_form, layers.front().saved)

}  // namespace caffeine::ops
