// The weights pass in tf32, which the tensor cores cannot transpose. So x, which every tap reads at
// another offset, reaches them through registers, and y is transposed in shared memory.
#include "ops/cuda/hopper/arguments.hpp"
#include "ops/cuda/launch.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "ops/cuda/hopper/weights_tile.cuh"
#include "ops/cuda/hopper/wgmma.cuh"
#endif

namespace caffeine::ops::hopper {
namespace {

// In the last warpgroup, two warps load and two transpose.
constexpr int kThreads = (kMostTf32Strips + 1) * 128;

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr int kTransposers = 2;
constexpr int kBoxBytes = kTf32Box * kWidestRow;
constexpr int kSlicePlaces = kSliceBytes / sizeof(float);

__device__ __forceinline__ uint32_t swizzled(uint32_t offset, int row_bytes) {
  return offset ^ (offset / 8 & (row_bytes - 16));
}

// Turns a box of places x outputs into one of outputs x places, in which each eight places are in
// the order 0 2 4 6 1 3 5 7. Each lane turns two 4x4 squares, chosen so that no access has a
// conflict.
__device__ __forceinline__ void transpose_box(uint32_t box) {
  const int lane = lane_index();
  // The numbers of the first square's 16-byte packs.
  const int outputs = (lane & 7) ^ (lane >> 2 & 6);
  const int places = lane >> 1 & 3;
  const uint32_t from =
      box + swizzled((places / 2 * 8 + places % 2) * kWidestRow + 16 * outputs, kWidestRow);
  const uint32_t to = box + swizzled(4 * outputs * kWidestRow + 16 * places, kWidestRow);
  uint4 rows[2][4];
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    rows[i / 4][i % 4] = load_shared((from ^ swizzled(i % 4 * 2 * kWidestRow, kWidestRow)) +
                                     i / 4 * 16 * kWidestRow);
  }
  __syncwarp();
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const auto word = [&](int row) { return (&rows[i / 4][row].x)[i % 4]; };
    store_shared(to ^ swizzled(i % 4 * kWidestRow + i / 4 * 4 * 16, kWidestRow),
                 uint4{word(0), word(1), word(2), word(3)});
  }
}

__device__ __forceinline__ void transpose_stages(const WeightsArgs& args, int transposer) {
  Ring ring(args.ring), turned(args.turned);
  for (int step = blockIdx.y; step < args.steps;
       step += gridDim.y, ring.advance(), turned.advance()) {
    ring.wait_full();
#pragma unroll 1
    for (int box = transposer * kBoxBytes; box < args.y_bytes; box += kTransposers * kBoxBytes) {
      transpose_box(ring.tile() + box);
    }
    publish_stores();
    arrive_warp(turned.full());
  }
}

// A lane's two rows in a block of the tensor cores' left operand: neighbouring channels of a panel.
struct Column {
  int panel;
  int channel;  // within the chunk

  __device__ __forceinline__ Column(const WeightsArgs& args, const WeightsTile& tile, int strip,
                                    int block) {
    const int column = strip * args.strip_columns + block * kBlockChannels +
                       threadIdx.x / kWarp % 4 * 16 + lane_index() / 4 * 2;
    panel = tile.panel + column / args.chunk_channels;
    channel = column % args.chunk_channels;
  }

  // Where a stage has them at one of its first eight places. Any place will do for an unused panel.
  __device__ __forceinline__ uint32_t offset(const WeightsArgs& args, const WeightsTile& tile,
                                             int place) const {
    const int own = panel < tile.end_panel ? panel - tile.panel : 0;
    const int row = place + own % args.shifts * args.taps_w.step;
    return args.y_bytes + own / args.shifts * args.x_tile_bytes +
           swizzled(row * args.row_bytes + channel * sizeof(float), args.row_bytes);
  }

  template <int kCount>
  __device__ __forceinline__ void store(const WeightsArgs& args, const WeightsTile& tile,
                                        const float (&sums)[kCount]) const {
    const int input = panel / args.taps * args.chunk_channels + channel;
    const bool real = panel < tile.end_panel && input < args.group_inputs;
    const int first = lane_index() % 4 * 2;
    float* const to = tile.partials(args, first) + panel % args.taps * args.group_inputs + input;
#pragma unroll
    for (int i = 0; i < kCount / 2; ++i) {
      const int output = i / 2 * 8 + i % 2;
      store_if(real && tile.output + first + output < args.group_outputs,
               to + int64_t{args.taps * args.group_inputs} * output,
               {sums[i / 2 * 4 + i % 2], sums[i / 2 * 4 + i % 2 + 2]});
    }
  }
};

// A warpgroup waits for its products before it loads again; the others keep the tensor cores busy.
template <int kBlocks, int N>
__device__ __forceinline__ void sum_strip(const WeightsArgs& args, const WeightsTile& tile,
                                          int strip) {
  constexpr int kSlices = kBlocks == 1 ? 4 : 2;
  Accumulators<N> sums[kBlocks];
  uint32_t offsets[kBlocks][2];
#pragma unroll
  for (int block = 0; block < kBlocks; ++block) {
    clear(sums[block]);
    const Column column(args, tile, strip, block);
    for (int i = 0; i < 2; ++i)
      offsets[block][i] = column.offset(args, tile, lane_index() % 4 * 2 + i);
  }
  Ring ring(args.ring), turned(args.turned);
  for (int step = blockIdx.y; step < args.steps;
       step += gridDim.y, ring.advance(), turned.advance()) {
    ring.wait_full();
    turned.wait_full();
#pragma unroll 1
    for (uint32_t place = 0; place < args.stage_places; place += kSlices * kSlicePlaces) {
      uint2 left[kSlices][kBlocks][2];
#pragma unroll
      for (int i = 0; i < kSlices * kBlocks * 2; ++i) {
        const int slice = i / 2 / kBlocks, block = i / 2 % kBlocks;
        left[slice][block][i % 2] = load_shared_pair(
            ring.tile() + (place + slice * kSlicePlaces) * args.row_bytes + offsets[block][i % 2]);
      }
      const Operand right = Operand(kWidestRow) + (ring.tile() + place / kTf32Box * N * kWidestRow +
                                                   place % kTf32Box * sizeof(float));
      begin_products();
#pragma unroll
      for (int i = 0; i < kSlices * kBlocks; ++i) {
        multiply_add(sums[i % kBlocks], left[i / kBlocks][i % kBlocks],
                     (right + i / kBlocks * kSliceBytes).descriptor());
      }
      end_products<0>();
    }
    arrive_warp(ring.empty());
  }
#pragma unroll
  for (int block = 0; block < kBlocks; ++block) {
    pin(sums[block]);
    Column(args, tile, strip, block).store(args, tile, sums[block]);
  }
}
#endif

template <int kBlocks, int N>
__global__ void __launch_bounds__(kThreads, 1)
    sum_tf32_products(const __grid_constant__ WeightsArgs args) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  constexpr int kGroupWarps = kWarpgroup / kWarp;
  const int warp = warp_index();
  prepare_loads(args, args.strips * kGroupWarps);
  Ring(args.turned).init(kTransposers, 1);
  publish_barriers();
  const WeightsTile tile(args);
  await_inputs();
  const int role = warp - kMostTf32Strips * kGroupWarps;
  if (role < 0) {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 152;");
    if (warp / kGroupWarps < args.strips) sum_strip<kBlocks, N>(args, tile, warp / kGroupWarps);
  } else {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 56;");
    if (role < kLoaders) {
      load_stages(args, tile, role);
    } else {
      transpose_stages(args, role - kLoaders);
    }
  }
#endif
}

template <size_t kIndex = 0>
auto kernel_for(int columns, int outputs) -> void (*)(WeightsArgs) {
  constexpr Tf32Strip kStrip = kTf32Strips[kIndex];
  if constexpr (kIndex + 1 < kTf32Strips.size()) {
    if (columns != kStrip.columns || outputs != kStrip.outputs) {
      return kernel_for<kIndex + 1>(columns, outputs);
    }
  }
  return sum_tf32_products<kStrip.columns / kBlockChannels, kStrip.outputs>;
}

}  // namespace

void launch_tf32_weights(const Stream& stream, const WeightsArgs& args, int tiles, int splits) {
  launch_kernel(stream, kernel_for(args.strip_columns, args.tile_outputs),
                {dim3(tiles, splits), dim3(kThreads), kSharedBytes}, args);
}

}  // namespace caffeine::ops::hopper
