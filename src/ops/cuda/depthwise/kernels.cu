#include "ops/cuda/depthwise/passes.cuh"
#include "ops/cuda/tiles/dispatch.cuh"

namespace caffeine::ops::depthwise {
namespace {

using namespace tiles;

// The forward pass and, with flipped weights, the data pass of stride 1.
template <class T, int kStride, SinkKind kKind>
__global__ void __launch_bounds__(kPlainBlocks.threads, kPlainBlocks.together)
    convolve(const __grid_constant__ Arguments arguments) {
  const Plan& plan = arguments.plan;
  const int channel = own_channel<T>(plan);
  if (!arguments.early_parameters) await_inputs();
  Values<T> weights[kTaps];
  load_weights<T>(weights, arguments, channel);
  Writer<T, kKind> writer(arguments.sink, channel);
  if (arguments.early_parameters) await_inputs();

  if (writer.active()) {
    convolve_strips<T, kStride>(arguments, StoredPixels<T>(arguments.source), weights, writer);
  }
  writer.finish(first_channel<T>(plan), plan.lanes, 0);
}

// The data pass of stride 2. A turn makes 2x2 pixels of x from 2x2 of y: along each axis, the first
// has only the middle tap, and the second the two outer ones.
template <class T, SinkKind kKind>
__global__ void __launch_bounds__(kPlainBlocks.threads, kPlainBlocks.together)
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
    const StoredPixels<T> source(arguments.source);
    for_own_strips(plan, [&](const Strip& strip) {
      const int first = strip.first_row + (top + arguments.top - 1) / 2;
      Slider<StoredPixels<T>, 1, 2> slider(source, arguments.source, strip.item, first,
                                           (strip.column + left + arguments.left - 1) / 2, channel,
                                           first, first + strip.end_row - strip.first_row + 1);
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
__global__ void __launch_bounds__(kPlainBlocks.threads, kPlainBlocks.together)
    correlate(const __grid_constant__ Arguments arguments) {
  using Window = Windows<T, kStride>;
  constexpr int V = kChannels<T>;
  const Plan& plan = arguments.plan;
  const int channel = own_channel<T>(plan);
  await_inputs();

  Vec<float, kTaps * V> sums{};
  if (channel < arguments.channels) {
    const StoredPixels<T> x_source(arguments.source);
    const StoredPixels<T> y_source(arguments.tiled);
    for_own_strips(plan, [&](const Strip& strip) {
      auto x_slider = Window::slider(x_source, arguments, strip, channel);
      Slider<StoredPixels<T>, 1, kStripWidth> y_slider(y_source, arguments.tiled, strip.item,
                                                       strip.first_row, strip.column, channel,
                                                       strip.first_row, strip.end_row);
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
  write_partials<T>(arguments, sums);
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
