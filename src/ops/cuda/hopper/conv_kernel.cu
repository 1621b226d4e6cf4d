#include "ops/cuda/hopper/arguments.hpp"
#include "ops/cuda/launch.cuh"
#include "ops/numbers.hpp"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "ops/cuda/hopper/epilogue.cuh"
#include "ops/cuda/hopper/main_loop.cuh"
#include "ops/cuda/hopper/pooling.cuh"
#endif

namespace caffeine::ops::hopper {
namespace {

// Two warpgroups multiply; of the other eight warps, six drain and two load.
constexpr int kThreads = 512;
constexpr int kRegisters = 128;

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
template <class T, size_t kIndex = 0>
__device__ __forceinline__ void multiply_any(const ConvArgs& args, int team) {
  if constexpr (kIndex < kTilePlaces.size()) {
    constexpr int N = kTilePlaces[kIndex];
    if (args.tile_places != N) return multiply_any<T, kIndex + 1>(args, team);
    if constexpr (sizeof(T) == 2) {
      if (args.transposed) return multiply<T, N, true>(args, team);
    }
    multiply<T, N, false>(args, team);
  }
}
#endif

template <class T>
__global__ void __launch_bounds__(kThreads, 1) convolve(const __grid_constant__ ConvArgs args) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  constexpr int kMultiplyWarps = kTeams * kWarpgroup / kWarp;
  const int warp = warp_index();
  const int readers = args.blocks * kWarpgroup / kWarp;
  if (threadIdx.x == kThreads - 1 && args.loads > 0) {
    prefetch_map(args.source.map);
    prefetch_map(args.weights);
  }
  Ring(args.source_ring).init(1, readers);
  Ring(args.weights_ring).init(1, readers);
  for (const RingLayout& staging : args.staging) {
    Ring(staging).init(kWarpgroup / kWarp, args.rows * kDrainWarps);
  }
  Ring(args.inbox).init(1, 1);
  publish_barriers();
  if (args.splits_log2 > 0) {
    const int bytes = args.inbox.stage_bytes - (args.inbox.stage_bytes >> args.splits_log2);
    if (threadIdx.x == 0) arrive_expecting(Ring(args.inbox).full(), bytes);
    sync_cluster();
  }

  // Each role sets itself up before it awaits the inputs.
  if (warp < kMultiplyWarps) {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 144;");
    multiply_any<T>(args, warp * kWarp / kWarpgroup);
  } else {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 112;");
    const int role = warp - kMultiplyWarps;
    if (role < kTeams * kDrainWarps) {
      if (args.rows == kTeams) return drain_pooled<T>(args, role);
      drain<T>(args, role / kDrainWarps, role % kDrainWarps);
    } else if (role == kTeams * kDrainWarps) {
      if (elected()) load_source<T>(args);
    } else {
      if (elected()) load_weights<T>(args);
    }
  }
#endif
}

}  // namespace

bool kernels_available() {
  // Compiled for any other architecture, the kernel is empty and needs few registers.
  cudaFuncAttributes attributes{};
  gpu::check(cudaFuncGetAttributes(&attributes, convolve<Bf16>), "describe a kernel");
  return attributes.numRegs == kRegisters;
}

void launch_conv(const Stream& stream, DType type, const ConvArgs& args, int groups, int sharers) {
  const auto kernel = type == DType::bf16  ? convolve<Bf16>
                      : type == DType::f16 ? convolve<F16>
                                           : convolve<float>;
  const unsigned splits = 1 << args.splits_log2;
  const dim3 grid(ceil_div(args.group_outputs, args.blocks * kBlockChannels) * splits,
                  groups * args.phases_h.count.value() * args.phases_w.count.value(), sharers);
  launch_kernel(stream, kernel, {grid, dim3(kThreads), kSharedBytes, splits}, args);
}

}  // namespace caffeine::ops::hopper
