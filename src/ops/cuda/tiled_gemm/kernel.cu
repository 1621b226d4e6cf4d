#include "ops/cuda/tiled_gemm/kernel.hpp"

#include "ops/cuda/tiles/dispatch.cuh"
#include "ops/cuda/tiles/sink_writer.cuh"
#include "ops/cuda/tiles/staging.cuh"
#include "ops/cuda/tiles/warp_tile.cuh"

namespace caffeine::ops::tiled_gemm {
namespace {

using namespace tiles;

struct Arguments {
  Plan plan;
  Rows left;
  Rows right;
  SinkView sink;
  bool early_weights;
};

// Starts to copy the panel that begins at `outer` and `depth` of an operand.
template <class T, bool kTransposed>
__device__ __forceinline__ void copy_operand(int to, const Panel& panel, const Rows& matrix,
                                             int outer, int outer_end, int depth, int depth_end) {
  const int corner = kTransposed ? depth * matrix.pitch + outer : outer * matrix.pitch + depth;
  copy_panel<kTransposed>(to, panel, static_cast<const T*>(matrix.data) + corner, matrix.pitch,
                          outer_end - outer, depth_end - depth);
}

template <class T, ConvPass kPass>
__device__ __forceinline__ auto make_writer(const SinkView& sink, int column) {
  if constexpr (kPass == ConvPass::weights) {
    return PlainWriter<T>{static_cast<T*>(sink.result), sink.pitch, sink.channels, column};
  } else {
    return SinkWriter<T, kChannelPack>(sink, column);
  }
}

template <class T, ConvPass kPass, int kRows, int kColumns>
__global__ void __launch_bounds__(kMostWarps* kWarpThreads, 2)
    multiply(const __grid_constant__ Arguments arguments) {
  constexpr bool kLeftTransposed = left_is_transposed(kPass);
  constexpr bool kRightTransposed = right_is_transposed(kPass);
  const Plan& plan = arguments.plan;
  const int first_row = blockIdx.y * plan.team.rows();
  const int first_column = blockIdx.x * kColumns;
  WarpTile<T, kRows, kColumns> tile(plan.team, plan.stage_depth * sizeof(T) / kStepBytes);
  const Operand<T, Side::left, kLeftTransposed, kRows> left(
      outer_in<T, kLeftTransposed>(plan.left, tile.first_row()));
  const Operand<T, Side::right, kRightTransposed, kColumns> right(
      outer_in<T, kRightTransposed>(plan.right));
  const auto copy_right = [&](int stage, int buffer) {
    copy_operand<T, kRightTransposed>(buffer * plan.stage_bytes() + plan.left.bytes(), plan.right,
                                      arguments.right, first_column, plan.columns,
                                      stage * plan.stage_depth, plan.depth);
  };
  if (!arguments.early_weights) await_inputs();
  copy_right(0, 0);
  if (arguments.early_weights) await_inputs();

  const auto pipeline = start_pipeline<kBuffers>(plan.stages, [&](int stage, int buffer) {
    copy_operand<T, kLeftTransposed>(buffer * plan.stage_bytes(), plan.left, arguments.left,
                                     first_row, plan.rows, stage * plan.stage_depth, plan.depth);
    if (stage > 0) copy_right(stage, buffer);
  });
  auto writer = make_writer<T, kPass>(arguments.sink, first_column + tile.own_column());
  tile.clear();
  pipeline.run([&](int, int buffer) {
    const int place = buffer * plan.stage_bytes();
    tile.multiply(left, depth_in<T, kLeftTransposed>(plan.left, place), right,
                  depth_in<T, kRightTransposed>(plan.right, place + plan.left.bytes()));
  });

  __syncthreads();  // the buffers become scratch
  tile.drain(0, writer,
             [&](int row) { return first_row + row < plan.rows ? first_row + row : -1; });
  if constexpr (kPass != ConvPass::weights) writer.finish(first_column, tile.kPacks, 0);
}

template <class T, ConvPass kPass>
auto kernel_for(TileShape tile) {
  return tile == kSmallTile ? multiply<T, kPass, kSmallTile.rows, kSmallTile.columns>
                            : multiply<T, kPass, kLargeTile.rows, kLargeTile.columns>;
}

}  // namespace

void launch(const Stream& stream, const ConvTask& task, const Plan& plan, bool early_weights) {
  const auto kernel = with_type(task.x.type, [&]<class T>(T) {
    if (task.pass == ConvPass::forward) return kernel_for<T, ConvPass::forward>(plan.team.tile);
    return task.pass == ConvPass::data ? kernel_for<T, ConvPass::data>(plan.team.tile)
                                       : kernel_for<T, ConvPass::weights>(plan.team.tile);
  });
  launch_kernel(stream, kernel,
                {{plan.column_blocks(), plan.row_blocks()},
                 dim3(plan.team.threads()),
                 static_cast<size_t>(plan.shared_bytes())},
                {plan, rows_of(task.pass == ConvPass::forward ? task.x : task.y),
                 rows_of(task.pass == ConvPass::weights ? task.x : task.w), view_of(task.sink),
                 early_weights && is_captured(stream)});
}

}  // namespace caffeine::ops::tiled_gemm
