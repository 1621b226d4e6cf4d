#pragma once

#include "ops/cuda/depthwise/strips.cuh"
#include "ops/cuda/launch.cuh"

// What the plain kernels and those with batch normalisation have in common.
namespace caffeine::ops::depthwise {

template <class T>
__device__ __forceinline__ void load_weights(Values<T> (&to)[kTaps], const Arguments& arguments,
                                             int channel) {
  constexpr int V = kChannels<T>;
  const int first = min(channel, arguments.channels - V) * kTaps;  // idle threads come here too
  Values<T> stored[kTaps];                                         // [channel][tap], V at a time
  for (int i = 0; i < kTaps; ++i) {
    stored[i] =
        tiles::Words<T, V>::at(static_cast<const T*>(arguments.weights) + first + i * V).values();
  }
  const auto at = [&](int index) { return stored[index / V][index % V]; };
#pragma unroll
  for (int tap = 0; tap < kTaps; ++tap) {
    for (int c = 0; c < V; ++c) {
      to[tap][c] = arguments.flipped ? at(c * kTaps + kTaps - 1 - tap) : at(c * kTaps + tap);
    }
  }
}

// A row of a strip on its way to the sink. Pixels outside the image are dropped.
template <class T, tiles::SinkKind kKind>
class ResultRow {
 public:
  __device__ __forceinline__ ResultRow(Writer<T, kKind>& writer, const Arguments& arguments,
                                       int item, int row, int column, int first_row, int end_row)
      : writer_(writer),
        pixel_((item * arguments.tiled.height + row) * arguments.tiled.width + column) {
    const auto inside = [&](int j) {
      return static_cast<unsigned>(column + j) < arguments.tiled.width;
    };
    for (int j = 0; j < kStripWidth; ++j) {
      kept_[j] = inside(j) && row >= first_row && row < end_row;
      if (kept_[j]) writer.fetch(inputs_[j], pixel_ + j);
    }
    const int ahead = row + kPrefetchRows;
    const int own = threadIdx.x % kStripWidth;
    if (inside(own) && ahead >= first_row && ahead < end_row) {
      writer.prefetch(pixel_ + own + kPrefetchRows * arguments.tiled.width);
    }
  }

  __device__ __forceinline__ void put(const Values<T> (&values)[kStripWidth]) {
#pragma unroll
    for (int j = 0; j < kStripWidth; ++j) {
      if (kept_[j]) writer_.put(pixel_ + j, values[j], inputs_[j]);
    }
  }

 private:
  Writer<T, kKind>& writer_;
  int pixel_;
  bool kept_[kStripWidth];
  typename Writer<T, kKind>::Inputs inputs_[kStripWidth];
};

// The pivot is the result for an image that is everywhere like the middle of the first.
template <class T, class Source, tiles::SinkKind kKind>
__device__ __forceinline__ void choose_pivot(const Arguments& arguments, const Source& source,
                                             const Values<T> (&weights)[kTaps],
                                             Writer<T, kKind>& writer) {
  const Images& images = arguments.source;
  const int middle = images.height / 2 * images.width + images.width / 2;
  const auto loaded = source.load(middle * images.pixels.pitch + own_channel<T>(arguments.plan));
  Values<T> total{};
  for (const Values<T>& weight : weights) total = total + weight;
  writer.choose_pivot(total * source.decode(loaded, true), leads(arguments.plan));
}

template <class T, int kStride, class Source, tiles::SinkKind kKind>
__device__ __forceinline__ void convolve_strips(const Arguments& arguments, const Source& source,
                                                const Values<T> (&weights)[kTaps],
                                                Writer<T, kKind>& writer) {
  using Window = Windows<T, kStride>;
  if (sizeof(T) == 4 && writer.does(tiles::kTakesMoments)) {
    choose_pivot<T>(arguments, source, weights, writer);
  }
  const int channel = own_channel<T>(arguments.plan);
  for_own_strips(arguments.plan, [&](const Strip& strip) {
    auto slider = Window::slider(source, arguments, strip, channel);
    Values<T> sums[Window::kBelow + 1][kStripWidth] = {};
#pragma unroll 1
    for (int row = strip.first_row - Window::kBelow; row < strip.end_row; ++row) {
      typename Window::Turn turn;
      slider.take(turn);
      ResultRow<T, kKind> result(writer, arguments, strip.item, row, strip.column, strip.first_row,
                                 strip.end_row);
      for (int j = 0; j < kStripWidth; ++j) {
        for (int i = 0; i < Window::kBelow; ++i) sums[i][j] = sums[i + 1][j];
        sums[Window::kBelow][j] = {};
      }
      Window::for_each_use(turn, [&](int below, int column, int tap, const Values<T>& value) {
        sums[below][column] = sums[below][column] + weights[tap] * value;
      });
      result.put(sums[0]);
    }
  });
}

// A thread's share of the weight gradient, as [tap][channel].
template <class T>
using WeightSums = Vec<float, kTaps * kChannels<T>>;

// The whole block must call this.
template <class T>
__device__ __forceinline__ void write_partials(const Arguments& arguments,
                                               const WeightSums<T>& sums) {
  constexpr int V = kChannels<T>;
  float* part = arguments.partials + int64_t{blockIdx.y} * kTaps * arguments.channels;
  tiles::sum_over_block(sums, arguments.plan.lanes, 0, [&](int lane, int index, float total) {
    const int filter = first_channel<T>(arguments.plan) + lane * V + index % V;
    if (filter < arguments.channels) part[index / V * arguments.channels + filter] = total;
  });
}

inline Images images_of(const Tensor& tensor, bool read) {
  return {read ? tiles::rows_of(tensor) : tiles::Rows{}, static_cast<int>(tensor.shape[2]),
          static_cast<int>(tensor.shape[3])};
}

inline Arguments arguments_for(const ConvTask& task, const Plan& plan) {
  const bool data_pass = task.pass == ConvPass::data;
  const bool flipped = data_pass && task.stride[0] == 1;
  const auto pad = [&](int axis) {
    return static_cast<int>(flipped ? kSide - 1 - task.pad[axis] : task.pad[axis]);
  };
  return {.plan = plan,
          .channels = static_cast<int>(task.x.channels()),
          .source = images_of(data_pass ? task.y : task.x, true),
          .tiled = images_of(data_pass ? task.x : task.y, task.pass == ConvPass::weights),
          .top = pad(0),
          .left = pad(1),
          .flipped = flipped};
}

inline LaunchShape shape_of(const Plan& plan, int totals) {
  const int threads = plan.lanes * plan.slots;
  return {dim3(plan.channel_blocks, plan.workers), dim3(threads),
          static_cast<size_t>(tiles::block_sum_bytes(threads, totals))};
}

}  // namespace caffeine::ops::depthwise
