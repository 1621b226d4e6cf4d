#include "ops/cuda/depthwise/strips.cuh"
#include "ops/cuda/tiles/dispatch.cuh"

namespace caffeine::ops::depthwise {
namespace {

using namespace tiles;

template <class T>
__device__ __forceinline__ void load_weights(Values<T> (&to)[kTaps], const Arguments& arguments,
                                             int channel) {
  constexpr int V = kChannels<T>;
  const int first = min(channel, arguments.channels - V) * kTaps;  // idle threads come here too
  Values<T> stored[kTaps];                                         // [channel][tap], V at a time
  for (int i = 0; i < kTaps; ++i) {
    stored[i] = Words<T, V>::at(static_cast<const T*>(arguments.weights) + first + i * V).values();
  }
  const auto at = [&](int index) { return stored[index / V][index % V]; };
#pragma unroll
  for (int tap = 0; tap < kTaps; ++tap) {
    for (int c = 0; c < V; ++c) {
      to[tap][c] = arguments.flipped ? at(c * kTaps + kTaps - 1 - tap) : at(c * kTaps + tap);
    }
  }
}

// The result for an image that is everywhere like the middle of the first.
template <class T>
__device__ __forceinline__ Values<T> typical_result(const Values<T> (&weights)[kTaps],
                                                    const Images& source, int channel) {
  const int middle = source.height / 2 * source.width + source.width / 2;
  Values<T> total{};
  for (const Values<T>& weight : weights) total = total + weight;
  return total * load<kChannels<T>>(static_cast<const T*>(source.pixels.data) +
                                    (middle * source.pixels.pitch + channel));
}

// A row of a strip on its way to the sink. Pixels outside the image are dropped.
template <class T, SinkKind kKind>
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

// The forward pass and, with flipped weights, the data pass of stride 1.
template <class T, int kStride, SinkKind kKind>
__global__ void __launch_bounds__(kMostThreads, 2)
    convolve(const __grid_constant__ Arguments arguments) {
  using Window = Windows<T, kStride>;
  const Plan& plan = arguments.plan;
  const int channel = own_channel<T>(plan);
  if (!arguments.early_parameters) await_inputs();
  Values<T> weights[kTaps];
  load_weights<T>(weights, arguments, channel);
  Writer<T, kKind> writer(arguments.sink, channel);
  if (arguments.early_parameters) await_inputs();

  if (writer.active()) {
    if (sizeof(T) == 4 && writer.does(kTakesMoments)) {
      writer.choose_pivot(typical_result<T>(weights, arguments.source, channel),
                          blockIdx.y == 0 && threadIdx.x < plan.lanes);
    }
    for_own_strips(plan, [&](const Strip& strip) {
      auto slider = Window::slider(arguments, strip, channel);
      Values<T> sums[Window::kBelow + 1][kStripWidth] = {};
#pragma unroll 1
      for (int row = strip.first_row - Window::kBelow; row < strip.end_row; ++row) {
        typename Window::Turn turn;
        slider.take(turn);
        ResultRow<T, kKind> result(writer, arguments, strip.item, row, strip.column,
                                   strip.first_row, strip.end_row);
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
  writer.finish(first_channel<T>(plan), plan.lanes, 0);
}

// The data pass of stride 2. A turn makes 2x2 pixels of x from 2x2 of y: along each axis, the first
// has only the middle tap, and the second the two outer ones.
template <class T, SinkKind kKind>
__global__ void __launch_bounds__(kMostThreads, 2)
    spread(const __grid_constant__ Arguments arguments) {
  const Plan& plan = arguments.plan;
  const int channel = own_channel<T>(plan);
  const int top = first_pair_start(arguments.top);
  const int left = first_pair_start(arguments.left);
  if (!arguments.early_parameters) await_inputs();
  Values<T> w[kTaps];
  load_weights<T>(w, arguments, channel);
  Writer<T, kKind> writer(arguments.sink, channel);
  if (arguments.early_parameters) await_inputs();

  if (writer.active()) {
    for_own_strips(plan, [&](const Strip& strip) {
      const int first = strip.first_row + (top + arguments.top - 1) / 2;
      Slider<T, 1, 2> slider(arguments.source, strip.item, first,
                             (strip.column + left + arguments.left - 1) / 2, channel, first,
                             first + strip.end_row - strip.first_row + 1);
      const int end_row = min(top + 2 * strip.end_row, arguments.tiled.height);
      Values<T> y[1][2];
      slider.take(y);
#pragma unroll 1
      for (int row = top + 2 * strip.first_row; row < end_row; row += 2) {
        ResultRow<T, kKind> upper(writer, arguments, strip.item, row, left + strip.column, 0,
                                  end_row);
        ResultRow<T, kKind> lower(writer, arguments, strip.item, row + 1, left + strip.column, 0,
                                  end_row);
        const Values<T> a = y[0][0];
        const Values<T> b = y[0][1];
        slider.take(y);
        upper.put({w[4] * a, w[5] * a + w[3] * b});
        lower.put(
            {w[7] * a + w[1] * y[0][0], w[8] * a + w[6] * b + w[2] * y[0][0] + w[0] * y[0][1]});
      }
    });
  }
  writer.finish(first_channel<T>(plan), plan.lanes, 0);
}

template <class T, int kStride>
__global__ void __launch_bounds__(kMostThreads, 2)
    correlate(const __grid_constant__ Arguments arguments) {
  using Window = Windows<T, kStride>;
  constexpr int V = kChannels<T>;
  const Plan& plan = arguments.plan;
  const int channel = own_channel<T>(plan);
  await_inputs();

  Vec<float, kTaps * V> sums{};
  if (channel < arguments.channels) {
    for_own_strips(plan, [&](const Strip& strip) {
      auto x_slider = Window::slider(arguments, strip, channel);
      Slider<T, 1, kStripWidth> y_slider(arguments.tiled, strip.item, strip.first_row, strip.column,
                                         channel, strip.first_row, strip.end_row);
      Values<T> y[Window::kBelow + 1][1][kStripWidth] = {};
#pragma unroll 1
      for (int row = strip.first_row - Window::kBelow; row < strip.end_row; ++row) {
        for (int j = 0; j < kStripWidth; ++j) {
          for (int i = 0; i < Window::kBelow; ++i) y[i][0][j] = y[i + 1][0][j];
        }
        typename Window::Turn turn;
        x_slider.take(turn);
        y_slider.take(y[Window::kBelow]);
        Window::for_each_use(turn, [&](int below, int column, int tap, const Values<T>& x) {
          for (int c = 0; c < V; ++c) sums[tap * V + c] += x[c] * y[below][0][column][c];
        });
      }
    });
  }
  float* part = arguments.partials + int64_t{blockIdx.y} * kTaps * arguments.channels;
  sum_over_block(sums, plan.lanes, 0, [&](int lane, int index, float total) {
    const int filter = first_channel<T>(plan) + lane * V + index % V;
    if (filter < arguments.channels) part[index / V * arguments.channels + filter] = total;
  });
}

template <class T>
auto convolution_for(const ConvTask& task) {
  const bool activates = covers(kActivationSink, task.sink);
  const bool normalises = covers(kNormalisationSink, task.sink);
  if (task.stride[0] == 1) {
    if (activates) return convolve<T, 1, kActivationSink>;
    return normalises ? convolve<T, 1, kNormalisationSink> : convolve<T, 1, kAnySink>;
  }
  if (task.pass == ConvPass::data) {
    return normalises ? spread<T, kNormalisationSink> : spread<T, kAnySink>;
  }
  return activates ? convolve<T, 2, kActivationSink> : convolve<T, 2, kAnySink>;
}

Images images_of(const Tensor& tensor, bool read) {
  return {read ? rows_of(tensor) : Rows{}, static_cast<int>(tensor.shape[2]),
          static_cast<int>(tensor.shape[3])};
}

Arguments arguments_for(const ConvTask& task, const Plan& plan) {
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

LaunchShape shape_of(const Plan& plan, int totals) {
  const int threads = plan.lanes * plan.slots;
  return {dim3(plan.channel_blocks, plan.workers), dim3(threads),
          static_cast<size_t>(block_sum_bytes(threads, totals))};
}

}  // namespace

void launch_convolution(const Stream& stream, const ConvTask& task, const Plan& plan,
                        bool early_parameters) {
  Arguments arguments = arguments_for(task, plan);
  arguments.early_parameters = early_parameters && is_captured(stream);
  arguments.weights = task.w.data();
  arguments.sink = view_of(task.sink);
  with_type(task.x.type, [&]<class T>(T) {
    launch_kernel(stream, convolution_for<T>(task), shape_of(plan, 2 * kChannels<T>), arguments);
  });
}

void launch_weights(const Stream& stream, const ConvTask& task, const Plan& plan,
                    const Tensor& partials) {
  Arguments arguments = arguments_for(task, plan);
  arguments.partials = partials.mutable_data<float>();
  with_type(task.x.type, [&]<class T>(T) {
    launch_kernel(stream, task.stride[0] == 1 ? correlate<T, 1> : correlate<T, 2>,
                  shape_of(plan, kTaps * kChannels<T>), arguments);
  });
}

}  // namespace caffeine::ops::depthwise
