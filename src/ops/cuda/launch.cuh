#pragma once

#include <cuda_runtime.h>

#include <utility>

#include "core/cuda/check.hpp"
#include "core/stream.hpp"

namespace caffeine::ops {

// From Hopper on, a kernel is started while the one before it drains. So every thread of a kernel
// given to launch_kernel must call this before it reads or writes global memory, or returns.
__device__ __forceinline__ void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

struct LaunchShape {
  dim3 grid;
  dim3 block;
  size_t shared_bytes = 0;
  unsigned cluster = 1;  // blocks along x that form a cluster
};

void launch_erased(const Stream& stream, const void* kernel, const LaunchShape& shape,
                   void** arguments);
// How many blocks the whole GPU runs at once.
int resident_blocks(const Stream& stream, const void* kernel, int threads, size_t shared_bytes = 0);

template <class... Parameters>
void launch_kernel(const Stream& stream, void (*kernel)(Parameters...), const LaunchShape& shape,
                   std::type_identity_t<Parameters>... arguments) {
  void* addresses[] = {&arguments...};
  launch_erased(stream, reinterpret_cast<const void*>(kernel), shape, addresses);
}

}  // namespace caffeine::ops
