#include "ops/cuda/depthwise/normalized.hpp"

#include <limits>

#include "ops/cuda/depthwise/passes.cuh"
#include "ops/cuda/tiles/dispatch.cuh"
#include "ops/kernels/channel_maps.hpp"

namespace caffeine::ops::depthwise {
namespace {

template <class T>
using ThreadForm = Form<T, kChannels<T>>;

template <class T>
struct ActivationView {
  MapView<ThreadForm<T>> map;
  float least;

  ActivationView(const Activation& activation, int64_t samples)
      : map(activation.map, samples),
        least(activation.relu ? 0 : -std::numeric_limits<float>::infinity()) {}
};

// Sources for a Slider.
template <class T>
class ActivatedPixels : public StoredPixels<T> {
 public:
  using Loaded = typename StoredPixels<T>::Loaded;
  using Coefficients = typename MapView<ThreadForm<T>>::Coefficients;

  __device__ __forceinline__ ActivatedPixels(const Images& images, const Coefficients& k,
                                             float least)
      : StoredPixels<T>(images),
        scale_(k.scale),
        shift_(k.shift - k.mean * k.scale),
        least_(least) {}

  __device__ __forceinline__ Values<T> decode(const Loaded& loaded, bool inside) const {
    return map([&](float value) { return inside ? tiles::max_keeping_nan(value, least_) : 0; },
               loaded.values() * scale_ + shift_);
  }

 private:
  Values<T> scale_;
  Values<T> shift_;
  float least_;
};

template <class T>
struct ActivatedAndStoredPixels : ActivatedPixels<T> {
  using Loaded = typename StoredPixels<T>::Loaded;
  struct Both {
    Values<T> activated;
    Loaded stored;
  };

  __device__ __forceinline__ Both decode(const Loaded& loaded, bool inside) const {
    return {ActivatedPixels<T>::decode(loaded, inside), loaded};
  }
};

// The gradient at the input of a normalisation.
template <class T>
class GradientPixels {
 public:
  using Words = tiles::Words<T, kChannels<T>>;
  struct Loaded {
    Words dy;
    Words x;
    uint32_t mask;
  };

  __device__ __forceinline__ GradientPixels(const GradientMap<ThreadForm<T>>& map, int channel,
                                            bool leads)
      : map_(map), k_(map.start(channel, leads)), first_bit_(channel % kChannelPack) {
    k_.offset = k_.offset - k_.mean * k_.slope;
  }

  __device__ __forceinline__ Loaded load(unsigned offset) const {
    return {Words::at(map_.dy.base + offset), Words::at(map_.x.base + offset),
            map_.mask != nullptr ? map_.mask[offset / kChannelPack] : 0xFFU};
  }

  __device__ __forceinline__ void prefetch(unsigned offset) const {
    tiles::prefetch_to_l2(map_.dy.base + offset);
    tiles::prefetch_to_l2(map_.x.base + offset);
    if (map_.mask != nullptr) tiles::prefetch_to_l2(map_.mask + offset / kChannelPack);
  }

  __device__ __forceinline__ Values<T> decode(const Loaded& loaded, bool inside) const {
    const Values<T> dy = loaded.dy.values();
    const uint32_t open = loaded.mask >> first_bit_;
    Values<T> result = loaded.x.values() * k_.slope + k_.offset;
    for (int i = 0; i < kChannels<T>; ++i) {
      if (!inside) result[i] = 0;
      if ((open & (1U << i)) != 0) result[i] += dy[i] * k_.scale[i];
    }
    return result;
  }

 private:
  const GradientMap<ThreadForm<T>>& map_;
  typename GradientMap<ThreadForm<T>>::Coefficients k_;
  int first_bit_;
};

template <class T, int kStride>
__global__ void __launch_bounds__(kForwardBlocks.threads, kForwardBlocks.together)
    forward(const __grid_constant__ Arguments arguments,
            const __grid_constant__ ActivationView<T> input, Rows<float, kChannels<T>> saved) {
  const Plan& plan = arguments.plan;
  const int channel = own_channel<T>(plan);
  await_inputs();

  Writer<T, tiles::kActivationSink> writer(arguments.sink, channel);
  if (writer.active()) {
    Values<T> weights[kTaps];
    load_weights<T>(weights, arguments, channel);
    const auto coefficients = input.map.at(channel);
    if (leads(plan)) coefficients.save(saved, channel);
    const ActivatedPixels<T> source(arguments.source, coefficients, input.least);
    convolve_strips<T, kStride>(arguments, source, weights, writer);
  }
  writer.finish(first_channel<T>(plan), plan.lanes, 0);
}

// A turn has kStride rows of a strip of x, and the pixels of y whose windows hold them. Pixel i of
// the turn and tap t meet in pixel (i + kLead - t) / kStride of those, along each axis.
template <class T, int kStride>
struct BackwardTurn {
  static constexpr int kLead = kSide - kStride;
  static constexpr int kRows = (kStride - 1 + kLead) / kStride + 1;
  static constexpr int kColumns = (kStripWidth - 1 + kLead) / kStride + 1;

  Values<T> y[kRows][1][kColumns];

  template <class YSlider>
  __device__ __forceinline__ void advance(YSlider& slider) {
    for (int i = 0; i + 1 < kRows; ++i) {
      for (int j = 0; j < kColumns; ++j) y[i][0][j] = y[i + 1][0][j];
    }
    slider.take(y[kRows - 1]);
  }

  // Adds one pixel's share to the weight gradient, and returns its own gradient.
  __device__ __forceinline__ Values<T> visit(int i, int j, const Values<T>& x,
                                             const Values<T> (&weights)[kTaps],
                                             WeightSums<T>& sums) const {
    Values<T> gradient{};
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      const int down = i + kLead - tap / kSide;
      const int across = j + kLead - tap % kSide;
      if (down % kStride != 0 || across % kStride != 0) continue;
      const Values<T>& dy = y[down / kStride][0][across / kStride];
      gradient = gradient + weights[tap] * dy;
      for (int c = 0; c < kChannels<T>; ++c) sums[tap * kChannels<T> + c] += x[c] * dy[c];
    }
    return gradient;
  }
};

template <class T, int kStride, class XSource, class XWriter>
__device__ __forceinline__ void backward_strip(const Arguments& arguments, const Strip& strip,
                                               int channel, const XSource& x_source,
                                               const GradientPixels<T>& y_source,
                                               const Values<T> (&weights)[kTaps], float shut,
                                               XWriter& writer, WeightSums<T>& sums) {
  using Turn = BackwardTurn<T, kStride>;
  const Images& images = arguments.tiled;
  const int turns = strip.end_row - strip.first_row;
  const int top = kStride * strip.first_row + (kStride == 1 ? 0 : first_pair_start(arguments.top));
  const int left = strip.column + (kStride == 1 ? 0 : first_pair_start(arguments.left));
  const int bottom = top + kStride * turns;
  const int y_top = (top + arguments.top - Turn::kLead) / kStride;
  Slider<GradientPixels<T>, 1, Turn::kColumns> y_slider(
      y_source, arguments.source, strip.item, y_top,
      (left + arguments.left - Turn::kLead) / kStride, channel, y_top,
      y_top + turns + Turn::kRows - 1);
  Slider<XSource, kStride, kStripWidth> x_slider(x_source, images, strip.item, top, left, channel,
                                                 top, bottom);
  Turn turn{};
  for (int i = 1; i < Turn::kRows; ++i) turn.advance(y_slider);

#pragma unroll 1
  for (int row = top; row < bottom; row += kStride) {
    typename XSource::Both x[kStride][kStripWidth];
    turn.advance(y_slider);
    x_slider.take(x);
#pragma unroll
    for (int pixel = 0; pixel < kStride * kStripWidth; ++pixel) {
      const int i = pixel / kStripWidth;
      const int j = pixel % kStripWidth;
      const Values<T> gradient =
          map([&](float value, float gate) { return gate <= shut ? 0 : value; },
              turn.visit(i, j, x[i][j].activated, weights, sums), x[i][j].activated);
      if (static_cast<unsigned>(row + i) < images.height &&
          static_cast<unsigned>(left + j) < images.width) {
        writer.put((strip.item * images.height + row + i) * images.width + left + j, gradient,
                   {.companion = x[i][j].stored});
      }
    }
  }
}

// The gradient is 0 where the activation is at most `shut`, which is a NaN for nowhere.
template <class T, int kStride>
__global__ void __launch_bounds__(backward_blocks(sizeof(T)).threads,
                                  backward_blocks(sizeof(T)).together)
    backward(const __grid_constant__ Arguments arguments,
             const __grid_constant__ ActivationView<T> input,
             const __grid_constant__ GradientMap<ThreadForm<T>> output, float shut) {
  const Plan& plan = arguments.plan;
  const int channel = own_channel<T>(plan);
  await_inputs();

  Writer<T, tiles::kSummingSink> writer(arguments.sink, channel);
  WeightSums<T> sums{};
  if (writer.active()) {
    Values<T> weights[kTaps];
    load_weights<T>(weights, arguments, channel);
    const ActivatedAndStoredPixels<T> x_source{
        {arguments.tiled, input.map.at(channel), input.least}};
    const GradientPixels<T> y_source(output, channel, leads(plan));
    for_own_strips(plan, [&](const Strip& strip) {
      backward_strip<T, kStride>(arguments, strip, channel, x_source, y_source, weights, shut,
                                 writer, sums);
    });
  }
  writer.finish(first_channel<T>(plan), plan.lanes, 0);
  write_partials<T>(arguments, sums);
}

}  // namespace

void launch_normalized_forward(const Stream& stream, const ConvTask& task, const Plan& plan,
                               const Activation& input, const Tensor& saved) {
  Arguments arguments = arguments_for(task, plan);
  arguments.weights = task.w.data();
  arguments.sink = tiles::view_of(task.sink);
  tiles::with_type(task.x.type, [&]<class T>(T) {
    launch_kernel(stream, task.stride[0] == 1 ? forward<T, 1> : forward<T, 2>,
                  shape_of(plan, 2 * kChannels<T>), arguments, {input, task.x.pixels()},
                  {saved, saved.mutable_data()});
  });
}

Access NormalizedBackward::access() const {
  Access all = output.access();
  const Access own = task.sink.access(input.map.with({x, task.w}));
  all.reads.insert(all.reads.end(), own.reads.begin(), own.reads.end());
  all.writes.insert(all.writes.end(), own.writes.begin(), own.writes.end());
  all.writes.push_back(partials);
  return all;
}

void launch(const Stream& stream, const NormalizedBackward& kernel) {
  const ConvTask& task = kernel.task;
  const Arguments arguments{.plan = kernel.plan,
                            .channels = static_cast<int>(task.x.channels()),
                            .source = images_of(kernel.output.x, true),
                            .tiled = images_of(kernel.x, true),
                            .top = static_cast<int>(task.pad[0]),
                            .left = static_cast<int>(task.pad[1]),
                            .weights = task.w.data(),
                            .sink = tiles::view_of(task.sink),
                            .partials = kernel.partials.mutable_data<float>()};
  tiles::with_type(task.x.type, [&]<class T>(T) {
    launch_kernel(stream, task.stride[0] == 1 ? backward<T, 1> : backward<T, 2>,
                  shape_of(kernel.plan, kTaps * kChannels<T>), arguments,
                  {kernel.input, kernel.x.pixels()}, GradientMap<ThreadForm<T>>(kernel.output),
                  kernel.gated ? 0 : std::numeric_limits<float>::quiet_NaN());
  });
}

}  // namespace caffeine::ops::depthwise
