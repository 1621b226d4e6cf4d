#include "ops/kernels/copy.hpp"

#include "core/random.hpp"
#include "ops/kernels/backend.hpp"

namespace caffeine::ops {
namespace {

template <class F>
void copy_alike(F form, Backend on, const Copy& k) {
  using R = typename F::R;
  const auto from = F::in(k.from);
  const SinkView sink(form, k.to, k.stores());
  const auto* bias = k.to.bias.data<typename F::Type>();
  const auto* divisor = k.divisor.data<double>();
  const double factor = k.factor;
  Extent extent = Extent::of(k.from);
  extent.backwards = true;
  sweep<F::lanes>(
      on, extent, Totals<R, 2>::of(k.to.sums), [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
        const auto scale = static_cast<R>(divisor != nullptr ? factor / *divisor : factor);
        const auto shift = bias != nullptr ? load<F::lanes>(bias + c) : F::Values::all(0);
        return sink.fill(c, pixels, [&](int pixel) { return from.load(pixel, c) * scale + shift; });
      });
}

template <class F>
void convert(F form, Backend on, const Copy& k) {
  using R = typename F::R;
  const AnyView from(k.from);
  const SinkView sink(form, k.to);
  const auto* bias = k.to.bias.data<typename F::Type>();
  const auto* divisor = k.divisor.data<double>();
  const double factor = k.factor;
  const int first = k.first_channel;
  const auto end = static_cast<int>(first + k.from.channels());
  sweep(form, on, k.to, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    const auto scale = static_cast<R>(divisor != nullptr ? factor / *divisor : factor);
    const auto shift = bias != nullptr ? load<F::lanes>(bias + c) : F::Values::all(0);
    return sink.fill(c, pixels, [&](int pixel) {
      const int64_t start = from.start_of(pixel) + (c - first) * from.channel_stride;
      auto values = gather<R, F::lanes>(from.base, from.type,
                                        [&](int i) {
                                          return c + i >= first && c + i < end
                                                     ? start + i * from.channel_stride
                                                     : -1;
                                        }) *
                        scale +
                    shift;
      if (c < first) {
        const auto kept = sink.out.load(pixel, c);
        for (int i = 0; i < F::lanes; ++i) values[i] = c + i < first ? kept[i] : values[i];
      }
      return values;
    });
  });
}

template <class F>
void run(F form, Backend on, const Copy& k) {
  const bool whole_packs = !k.from.channels_last() || (k.from.offset % kChannelPack == 0 &&
                                                       k.from.lanes() == k.to.tensor.lanes());
  const bool alike = k.from.format() == k.to.tensor.format() && k.first_channel == 0 && whole_packs;
  alike ? copy_alike(form, on, k) : convert(form, on, k);
}

template <class F>
void run(F form, Backend on, const FillConstant& k) {
  const auto out = F::out(k.tensor);
  const auto* multiplier = k.multiplier.data<double>();
  const double value = k.value;
  sweep(form, on, k.tensor, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    const auto values = F::Values::all(multiplier != nullptr ? value * *multiplier : value);
    for (const int pixel : pixels) out.store(pixel, c, values);
  });
}

template <class F>
void run(F form, Backend on, const SpaceToDepth& k) {
  constexpr int V = F::lanes;
  const AnyView x(k.x);
  const auto y = F::out(k.y);
  const auto channels = static_cast<int>(k.x.channels());
  const auto height = static_cast<int>(k.x.shape[2]);
  const auto width = static_cast<int>(k.x.shape[3]);
  const Divisor out_width(k.y.shape[3]);
  const int block = k.block;
  const int pad_h = k.pad_h;
  const int pad_w = k.pad_w;
  sweep(form, on, k.y, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    int down[V];
    int right[V];
    int64_t plane[V];
    for (int i = 0; i < V; ++i) {
      const int cell = (c + i) / channels;
      down[i] = cell < block * block ? cell / block - pad_h : height;
      right[i] = cell % block - pad_w;
      plane[i] = (c + i) % channels * x.channel_stride;
    }
    for (const int pixel : pixels) {
      const Divisor::Result item = y.positions.divide(pixel);
      const Divisor::Result place = out_width.divide(item.remainder);
      y.store(pixel, c, gather<typename F::R, V>(x.base, x.type, [&](int i) -> int64_t {
                const int h = place.quotient * block + down[i];
                const int w = place.remainder * block + right[i];
                if (h < 0 || h >= height || w < 0 || w >= width) return -1;
                return item.quotient * x.item_stride + plane[i] +
                       (h * width + w) * x.position_stride;
              }));
    }
  });
}

}  // namespace

CAFFEINE_LAUNCH(Copy, with_form, to.tensor)
CAFFEINE_LAUNCH(FillConstant, with_form, tensor)
CAFFEINE_LAUNCH(SpaceToDepth, with_packed_form, y)

void launch(Backend on, const FillRandom& kernel) {
  void* base = kernel.tensor.mutable_data();
  const DType type = kernel.tensor.type;
  const auto count = static_cast<int64_t>(kernel.tensor.buffer->bytes / size_of(type));
  for_each(on, count, [=] CAFFEINE_KERNEL(int64_t i) {
    const uint32_t bits = philox(0, 0, i)[0];
    if (type == DType::u8) {
      static_cast<uint8_t*>(base)[i] = bits;
    } else {
      scatter(base, type, Vec<float, 1>{2 * unit_interval(bits) - 1},
              [&](int /*lane*/) { return i; });
    }
  });
}

}  // namespace caffeine::ops
