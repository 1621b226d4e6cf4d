#include "ops/cuda/direct_conv/plan.hpp"
#include "ops/cuda/tiles/dispatch.cuh"
#include "ops/cuda/tiles/sink_writer.cuh"
#include "ops/cuda/tiles/staging.cuh"
#include "ops/cuda/tiles/warp_tile.cuh"

namespace caffeine::ops::direct_conv {
namespace {

using namespace tiles;

struct Arguments {
  Plan plan;
  Rows source;
  Rows other;  // the filters, or y in the weights pass
  SinkView sink;
  float* partials;
};

// The block's tile for one stage of its pipeline.
struct Tile {
  int item;
  int top;
  int left;
  int height;  // of the part inside the image
  int width;
  int first_pixel;

  __device__ __forceinline__ Tile(const Tiling& tiling, int stage) {
    const auto [strip, column] = tiling.across.divide(blockIdx.y + stage * gridDim.y);
    const auto [image, row] = tiling.down.divide(strip);
    item = image;
    top = row * tiling.height;
    left = column * tiling.width.value();
    height = min(tiling.height, tiling.image_height - top);
    width = tiling.image_width - left;
    first_pixel = (item * tiling.image_height + top) * tiling.image_width + left;
  }

  // In the whole batch; -1 past the end of the tile or of the image.
  __device__ __forceinline__ int pixel(const Tiling& tiling, int index) const {
    const auto [row, column] = tiling.width.divide(index);
    const int in_batch = first_pixel + row * tiling.image_width + column;
    return row < height && column < width ? in_batch : -1;
  }
};

__device__ __forceinline__ int own_tiles(const Tiling& tiling) {
  return (tiling.count - blockIdx.y + gridDim.y - 1) / gridDim.y;
}

// An index past the end gets the first one's offset, so that it reads what has been written.
__device__ __forceinline__ int offset_of_pixel(const Plan& plan, int index) {
  const auto [row, column] = plan.tiling.width.divide(index < plan.tiling.pixels() ? index : 0);
  return row * plan.patch.row_bytes + column * plan.patch.pixel_bytes;
}

template <class T>
__device__ __forceinline__ int offset_of_element(const Window& window, int index) {
  const auto [tap, channel] = window.channels.divide(index < window.elements ? index : 0);
  const auto [row, column] = window.width.divide(tap);
  return window.first_tap + row * window.row_step + column * window.column_step +
         channel * static_cast<int>(sizeof(T));
}

template <class T>
__device__ __forceinline__ void copy_patch(int to, const Patch& patch, const Rows& source,
                                           const Tile& tile) {
  const int top = tile.top - patch.top;
  const int left = tile.left - patch.left;
  const int corner = (tile.item * patch.image_height + top) * patch.image_width + left;
#pragma unroll 2
  for (int i = threadIdx.x; i < patch.height * patch.row_chunks.value(); i += blockDim.x) {
    const auto [row, in_row] = patch.row_chunks.divide(i);
    const auto [column, chunk] = patch.pixel_chunks.divide(in_row);
    const bool inside = static_cast<unsigned>(top + row) < patch.image_height &&
                        static_cast<unsigned>(left + column) < patch.image_width;
    const unsigned pixel = corner + row * patch.image_width + column;
    copy_async(to + row * patch.row_bytes + column * patch.pixel_bytes + chunk * kChunkBytes,
               static_cast<const T*>(source.data) + (pixel * source.pitch + chunk * kChunk<T>),
               inside);
  }
}

template <class T, bool kDataPass>
__device__ __forceinline__ void copy_filters(const Plan& plan, const T* w, int first_column) {
  const Window& window = plan.window;
  const int columns = plan.columns - first_column;
  if constexpr (kDataPass) {
    copy_lines(plan.panel_place, plan.panel, plan.panel.lines, w + first_column, columns,
               [&](int element) {
                 const auto [tap, filter] = window.channels.divide(element);
                 return tap < window.taps ? (filter * window.taps + tap) * plan.columns : -1;
               });
  } else {
    copy_panel<false>(plan.panel_place, plan.panel, w + first_column * window.elements,
                      window.elements, columns, window.elements);
  }
}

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
  const int tiles = own_tiles(plan.tiling);
  await_inputs();

  copy_filters<T, kDataPass>(plan, static_cast<const T*>(arguments.other.data), first_column);
  const auto pipeline = start_pipeline<kPatchBuffers>(tiles, [&](int stage, int buffer) {
    copy_patch<T>(plan.patch_place + buffer * plan.buffer_bytes, plan.patch, arguments.source,
                  {plan.tiling, stage});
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
  const int first_column = blockIdx.x % plan.column_blocks * kColumns;
  const int first_row = blockIdx.x / plan.column_blocks * plan.team.rows();
  WarpTile<T, kRows, kColumns> product(plan.team, plan.steps);
  const Operand<T, Side::left, true, kRows> elements([&](int row) {
    return offset_of_element<T>(plan.window, first_row + product.first_row() + row);
  });
  const Operand<T, Side::right, true, kColumns> filters(outer_in<T, true>(plan.panel));
  int* const pixel_offsets = shared_at<int>(0);
  for (int i = threadIdx.x; i < plan.panel.lines; i += blockDim.x) {
    pixel_offsets[i] = offset_of_pixel(plan, i);
  }
  const int tiles = own_tiles(plan.tiling);
  await_inputs();

  const auto pipeline = start_pipeline<kWeightsBuffers>(tiles, [&](int stage, int buffer) {
    const Tile tile(plan.tiling, stage);
    const Rows& y = arguments.other;
    copy_lines(plan.panel_place + buffer * plan.buffer_bytes, plan.panel, plan.panel.lines,
               static_cast<const T*>(y.data) + first_column, plan.columns - first_column,
               [&](int index) { return tile.pixel(plan.tiling, index) * y.pitch; });
    copy_patch<T>(plan.patch_place + buffer * plan.buffer_bytes, plan.patch, arguments.source,
                  tile);
  });
  product.clear();
  pipeline.run([&](int, int buffer) {
    const int shift = buffer * plan.buffer_bytes;
    product.multiply(
        elements, [&](int pixel) { return plan.patch_place + shift + pixel_offsets[pixel]; },
        filters, depth_in<T, true>(plan.panel, plan.panel_place + shift));
  });

  __syncthreads();  // the buffers become scratch
  const int rows = plan.window.elements;
  PlainWriter<float> writer{arguments.partials + int64_t{blockIdx.y} * rows * plan.columns,
                            plan.columns, plan.columns, first_column + product.own_column()};
  product.drain(0, writer, [&](int row) { return first_row + row < rows ? first_row + row : -1; });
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
  return {dim3(plan.row_blocks * plan.column_blocks, plan.workers), dim3(plan.team.threads()),
          static_cast<size_t>(plan.shared_bytes)};
}

}  // namespace

void launch_convolution(const Stream& stream, const ConvTask& task, const Plan& plan) {
  const bool data_pass = task.pass == ConvPass::data;
  const auto kernel = with_type(task.x.type, [&]<class T>(T) {
    return data_pass ? convolution_for<T, true>(plan.team.tile, task.sink)
                     : convolution_for<T, false>(plan.team.tile, task.sink);
  });
  launch_kernel(stream, kernel, shape_of(plan),
                {plan, rows_of(data_pass ? task.y : task.x), rows_of(task.w), view_of(task.sink)});
}

void launch_weights(const Stream& stream, const ConvTask& task, const Plan& plan,
                    const Tensor& partials) {
  const auto kernel = with_type(task.x.type, [&]<class T>(T) {
    return plan.team.tile == kTallTile ? correlate<T, kTallTile.rows, kTallTile.columns>
                                       : correlate<T, kSquareTile.rows, kSquareTile.columns>;
  });
  launch_kernel(stream, kernel, shape_of(plan),
                {plan, rows_of(task.x), rows_of(task.y), {}, partials.mutable_data<float>()});
}

}  // namespace caffeine::ops::direct_conv
