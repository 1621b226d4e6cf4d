#include "ops/cuda/launch.cuh"

#include <algorithm>

namespace caffeine::ops {
namespace {

constexpr size_t kDefaultSharedLimit = 48 << 10;

cudaFuncAttributes attributes_of(const void* kernel) {
  cudaFuncAttributes attributes{};
  gpu::check(cudaFuncGetAttributes(&attributes, kernel), "describe a kernel");
  return attributes;
}

// Always to the GPU's limit, since another thread may be launching the same kernel with more.
void allow_shared_memory(const Stream& stream, const void* kernel, size_t bytes) {
  const size_t fixed = attributes_of(kernel).sharedSizeBytes;
  if (fixed + bytes <= kDefaultSharedLimit) return;
  const size_t most = gpu_properties(stream.device()).shared_memory_per_block - fixed;
  gpu::check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  static_cast<int>(most)),
             "allow a kernel its shared memory");
}

}  // namespace

void launch_erased(const Stream& stream, const void* kernel, const LaunchShape& shape,
                   void** arguments) {
  if (shape.grid.x == 0 || shape.grid.y == 0 || shape.grid.z == 0) return;
  allow_shared_memory(stream, kernel, shape.shared_bytes);
  cudaLaunchAttribute attributes[2] = {};
  cudaLaunchConfig_t config{shape.grid,      shape.block, shape.shared_bytes,
                            stream.handle(), attributes,  0};
  // Code compiled for an older GPU has no wait in await_inputs(), whatever it runs on.
  if (attributes_of(kernel).ptxVersion >= 90) {
    attributes[config.numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[config.numAttrs++].val.programmaticStreamSerializationAllowed = 1;
  }
  if (shape.cluster > 1) {
    attributes[config.numAttrs].id = cudaLaunchAttributeClusterDimension;
    attributes[config.numAttrs++].val.clusterDim = {shape.cluster, 1, 1};
  }
  gpu::check(cudaLaunchKernelExC(&config, kernel, arguments), "launch a kernel");
}

int resident_blocks(const Stream& stream, const void* kernel, int threads, size_t shared_bytes) {
  allow_shared_memory(stream, kernel, shared_bytes);
  int blocks = 0;
  gpu::check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared_bytes),
             "tell a kernel's occupancy");
  return std::max(blocks, 1) * gpu_properties(stream.device()).multiprocessors;
}

}  // namespace caffeine::ops
