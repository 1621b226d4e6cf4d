#include "ops/kernels/normalize.hpp"

#include <cmath>

#include "ops/kernels/backend.hpp"
#include "ops/state.hpp"

namespace caffeine::ops {
namespace {

// The rows of a tensor shaped like one of make_sums().
template <class R, int V>
struct Rows {
  R* base;
  int64_t pitch;

  Rows(const Tensor& tensor, const void* address)
      : base(static_cast<R*>(const_cast<void*>(address))), pitch(tensor ? tensor.shape[2] : 0) {}
  CAFFEINE_HD explicit operator bool() const { return base != nullptr; }
  CAFFEINE_HD Vec<R, V> load(int row, int c) const { return ops::load<V>(base + row * pitch + c); }
  CAFFEINE_HD void store(int row, int c, const Vec<R, V>& values) const {
    ops::store(base + row * pitch + c, values);
  }
};

template <class R>
CAFFEINE_HD R inverse_root(R value) {
#ifdef __CUDA_ARCH__
  return rsqrt(value);
#else
  return 1 / std::sqrt(value);
#endif
}

template <class F>
struct MapView {
  using R = typename F::R;
  using Values = typename F::Values;
  struct Coefficients {
    Values mean, variance, inverse_deviation, scale, shift;
  };

  Rows<R, F::lanes> moments;
  PerChannel<R, F::lanes> mean_sum, variance_sum, gamma, beta;
  const R* factor;
  R eps;
  R per_sample;

  MapView(const ChannelMap& map, int64_t samples)
      : moments(map.moments, map.moments.data()),
        mean_sum(F::per_channel(map.mean_sum)),
        variance_sum(F::per_channel(map.variance_sum)),
        gamma(F::per_channel(map.gamma, 1)),
        beta(F::per_channel(map.beta)),
        factor(map.factor.data<R>()),
        eps(map.eps),
        per_sample(R{1} / static_cast<R>(samples)) {}

  CAFFEINE_HD Coefficients at(int c) const {
    Coefficients k{Values::all(0), Values::all(1), Values::all(1), gamma.load(c), beta.load(c)};
    if (moments) {
      const Values offset = moments.load(0, c) * per_sample;
      k.variance = rectify(moments.load(1, c) * per_sample - offset * offset);
      k.mean = moments.load(2, c) + offset;
    } else if (factor != nullptr) {
      const R share = *factor == 0 ? 0 : 1 / *factor;
      k.mean = mean_sum.load(c) * share;
      k.variance = variance_sum.load(c) * share;
    } else {
      return k;
    }
    k.inverse_deviation = map([](R v) { return inverse_root(v); }, k.variance + eps);
    k.scale = k.scale * k.inverse_deviation;
    return k;
  }
};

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
  const MapView<F> map(k.map, k.x.pixels());
  const Rows<typename F::R, V> saved(k.saved, k.saved.mutable_data());
  auto* mask = k.mask.mutable_data<uint8_t>();
  const int packs = Extent::of(k.y).packs;
  const bool relu = k.relu;
  const auto totals = Totals<typename F::R, 1>::of(k.sums);
  sweep<V>(on, Extent::of(k.y), totals, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    std::array<typename F::Values, 1> sums{};
    const auto channel = map.at(c);
    if (saved && pixels.leads) {
      saved.store(kSavedMean, c, channel.mean);
      saved.store(kSavedInverseDeviation, c, channel.inverse_deviation);
      saved.store(kSavedVariance, c, channel.variance);
    }
    const auto fetch = [&](int pixel) {
      std::array<Pack<typename F::Type, V>, 2> loaded{x.pack(pixel, c)};
      if (addend) loaded[1] = addend.pack(pixel, c);
      return loaded;
    };
    pipeline(pixels, fetch, [&](int pixel, const auto& loaded) {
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

// dx = dy * scale + (x - mean) * slope + offset
template <class F>
struct GradientMap {
  using R = typename F::R;
  using Values = typename F::Values;
  struct Loaded {
    Pack<typename F::Type, F::lanes> dy, x;
    unsigned bits;
  };
  struct Coefficients {
    Values scale, mean, slope, offset;
  };

  View<typename F::Type, F::lanes> dy, x;
  const uint8_t* mask;
  Rows<R, F::lanes> saved, sums;
  PerChannel<R, F::lanes> gamma;
  R* gamma_gradient;
  int packs;
  R per_sample;

  explicit GradientMap(const NormalizeBackward& k)
      : dy(F::in(k.dy)),
        x(F::in(k.x)),
        mask(k.mask.data<uint8_t>()),
        saved(k.saved, k.saved.data()),
        sums(k.sums, k.sums.data()),
        gamma(F::per_channel(k.gamma, 1)),
        gamma_gradient(k.gamma_gradient.mutable_data<R>()),
        packs(Extent::of(k.dy).packs),
        per_sample(R{1} / static_cast<R>(k.dy.pixels())) {}

  CAFFEINE_HD Coefficients start(int c, bool leads) const {
    const Values inverse = saved.load(kSavedInverseDeviation, c);
    if (leads && gamma_gradient != nullptr) store(gamma_gradient + c, sums.load(1, c) * inverse);
    Coefficients k{gamma.load(c) * inverse};
    if (!x) return k;
    k.mean = saved.load(kSavedMean, c);
    k.slope = k.scale * inverse * (sums.load(1, c) * inverse) * -per_sample;
    k.offset = k.scale * sums.load(0, c) * -per_sample;
    return k;
  }
  CAFFEINE_HD Loaded fetch(int pixel, int c) const {
    Loaded loaded{dy.pack(pixel, c), {}, 0xFF};
    if (x) loaded.x = x.pack(pixel, c);
    if (mask != nullptr) loaded.bits = mask[int64_t{pixel} * packs + c / F::lanes];
    return loaded;
  }
  CAFFEINE_HD static Values apply(const Coefficients& k, const Loaded& loaded) {
    return apply_mask(widen(loaded.dy), loaded.bits) * k.scale +
           ((widen(loaded.x) - k.mean) * k.slope + k.offset);
  }
};

template <class F>
void run(F form, Backend on, const NormalizeBackward& k) {
  const GradientMap<F> map(k);
  if (!k.dx.plain()) {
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
  Extent extent = Extent::of(k.dy);
  extent.backwards = true;
  if (!k.dx) extent.pixels = 1;
  sweep<F::lanes>(
      on, extent, Totals<typename F::R, 0>{}, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
        const auto channel = map.start(c, pixels.leads);
        if (!dx) return;
        pipeline(
            pixels, [&](int pixel) { return map.fetch(pixel, c); },
            [&](int pixel, const auto& loaded) { dx.store(pixel, c, map.apply(channel, loaded)); });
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
