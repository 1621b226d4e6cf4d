#include "ops/cuda/direct_conv/staging.cuh"
#include "ops/cuda/tiles/dispatch.cuh"
#include "ops/cuda/tiles/sink_writer.cuh"
#include "ops/cuda/tiles/warp_tile.cuh"

namespace caffeine::ops::direct_conv {
namespace {

using namespace tiles;

struct Arguments {
  Plan plan;
  Rows source;
  Rows other;  // the filters, or y in the weights pass
  SinkView sink;
  bool early_weights;
  float* partials;
};

template <class T, bool kDataPass, SinkKind kKind, int kRows, int kColumns>
__global__ void __launch_bounds__(kMostWarps* kWarpThreads, 1)
    convolve(const __grid_constant__ Arguments arguments) {
  const Plan& plan = arguments.plan;
  const int first_column = blockIdx.x * kColumns;
  WarpTile<T, kRows, kColumns> product(plan.team, plan.steps);
  const Operand<T, Side::left, false, kRows> pixels(
      [&](int row) { return offset_of_pixel(plan, product.first_row() + row); });
  const Operand<T, Side::right, kDataPass, kColumns> filters(outer_in<T, kDataPass>(plan.panel));
  int* const chunk_offsets = shared_at<int>(0);
  for (int i = threadIdx.x; i < 2 * plan.steps; i += blockDim.x) {
    chunk_offsets[i] = offset_of_element<T>(plan.window, i * kChunk<T>);
  }
  const int tiles = own_tiles(plan);
  if (!arguments.early_weights) await_inputs();
  copy_filters<T, kDataPass>(plan, static_cast<const T*>(arguments.other.data), first_column);
  if (arguments.early_weights) await_inputs();

  const auto pipeline = start_pipeline<kPatchBuffers>(tiles, [&](int stage, int buffer) {
    copy_patch<T>(plan, buffer, arguments.source, {plan.tiling, stage},
                  !kDataPass && plan.window.thin());
  });
  SinkWriter<T, kChannelPack, kKind> writer(arguments.sink, first_column + product.own_column());
  pipeline.run([&](int stage, int buffer) {
    const int patch = plan.patch_place + buffer * plan.buffer_bytes;
    product.clear();
    product.multiply(
        pixels, [&](unsigned element) { return patch + chunk_offsets[element / kChunk<T>]; },
        filters, depth_in<T, kDataPass>(plan.panel, plan.panel_place));
    if (plan.scratch_place == 0) __syncthreads();
    const Tile tile(plan.tiling, stage);
    product.drain(plan.scratch_place, writer,
                  [&](int row) { return tile.pixel(plan.tiling, row); });
  });
  writer.finish(first_column, product.kPacks, plan.scratch_place);
}

template <class T, int kRows, int kColumns>
__global__ void __launch_bounds__(kMostWarps* kWarpThreads, 1)
    correlate(const __grid_constant__ Arguments arguments) {
  const Plan& plan = arguments.plan;
  const int first_column = plan.column_blocks.divide(blockIdx.x).remainder * kColumns;
  const int first_row = plan.column_blocks.divide(blockIdx.x).quotient * plan.team.rows();
  WarpTile<T, kRows, kColumns> product(plan.team, plan.steps);
  const Operand<T, Side::left, true, kRows> elements([&](int row) {
    return offset_of_element<T>(plan.window, first_row + product.first_row() + row);
  });
  const Operand<T, Side::right, true, kColumns> filters(outer_in<T, true>(plan.panel));
  int* const pixel_offsets = shared_at<int>(0);
  for (int i = threadIdx.x; i < plan.panel.lines; i += blockDim.x) {
    pixel_offsets[i] = offset_of_pixel(plan, i);
  }
  const int tiles = own_tiles(plan);
  for (int buffer = 0; buffer < min(tiles, kWeightsBuffers); ++buffer) {
    clear_tail(plan.panel_place + buffer * plan.buffer_bytes, plan.panel, plan.tiling.pixels());
  }
  await_inputs();

  const auto pipeline = start_pipeline<kWeightsBuffers>(tiles, [&](int stage, int buffer) {
    const Tile tile(plan.tiling, stage);
    const Image<T> y = image_of<T>(arguments.other, tile.item, plan.tiling.image_height,
                                   plan.tiling.image_width, first_column, plan.columns);
    copy_box<kChunkBytes>(plan.panel_place + buffer * plan.buffer_bytes, plan.panel_box, y,
                          tile.top, tile.left);
    copy_patch<T>(plan, buffer, arguments.source, tile, plan.window.thin());
  });
  product.clear();
  pipeline.run([&](int, int buffer) {
    const int shift = buffer * plan.buffer_bytes;
    product.multiply(
        elements, [&](int pixel) { return plan.patch_place + shift + pixel_offsets[pixel]; },
        filters, depth_in<T, true>(plan.panel, plan.panel_place + shift));
  });

  __syncthreads();  // the buffers become scratch
  const Window& window = plan.window;
  const int row_elements = window.filter_width * window.channels.value();
  const int64_t part = window.filter_height * row_elements * plan.columns;
  PlainWriter<float> writer{arguments.partials + blockIdx.y * part, plan.columns, plan.columns,
                            first_column + product.own_column()};
  product.drain(0, writer, [&](int index) {
    const auto [row, in_row] = window.row_elements.divide(first_row + index);
    return row < window.filter_height && in_row < row_elements ? row * row_elements + in_row : -1;
  });
}

template <class T, bool kDataPass, SinkKind kKind, TileShape kTile>
constexpr auto kConvolve = convolve<T, kDataPass, kKind, kTile.rows, kTile.columns>;

template <class T, bool kDataPass>
auto convolution_for(TileShape tile, const Sink& sink) {
  if (tile == kTallTile) return kConvolve<T, kDataPass, kActivationSink, kTallTile>;
  if (covers(kActivationSink, sink)) {
    return tile == kSquareTile ? kConvolve<T, kDataPass, kActivationSink, kSquareTile>
                               : kConvolve<T, kDataPass, kActivationSink, kNarrowTile>;
  }
  return tile == kSquareTile ? kConvolve<T, kDataPass, kAnySink, kSquareTile>
                             : kConvolve<T, kDataPass, kAnySink, kNarrowTile>;
}

LaunchShape shape_of(const Plan& plan) {
  return {dim3(plan.row_blocks * plan.column_blocks.value(), plan.workers.value()),
          dim3(plan.team.threads()), static_cast<size_t>(plan.shared_bytes)};
}

}  // namespace

void launch_convolution(const Stream& stream, const ConvTask& task, const Plan& plan,
                        bool early_weights) {
  const bool data_pass = task.pass == ConvPass::data;
  const auto kernel = with_type(task.x.type, [&]<class T>(T) {
    return data_pass ? convolution_for<T, true>(plan.team.tile, task.sink)
                     : convolution_for<T, false>(plan.team.tile, task.sink);
  });
  launch_kernel(stream, kernel, shape_of(plan),
                {plan, rows_of(data_pass ? task.y : task.x), rows_of(task.w), view_of(task.sink),
                 early_weights && is_captured(stream)});
}

void launch_weights(const Stream& stream, const ConvTask& task, const Plan& plan,
                    const Tensor& partials) {
  const auto kernel = with_type(task.x.type, [&]<class T>(T) {
    return plan.team.tile == kTallTile ? correlate<T, kTallTile.rows, kTallTile.columns>
                                       : correlate<T, kSquareTile.rows, kSquareTile.columns>;
  });
  launch_kernel(
      stream, kernel, shape_of(plan),
      {plan, rows_of(task.x), rows_of(task.y), {}, false, partials.mutable_data<float>()});
}

}  // namespace caffeine::ops::direct_conv
