#pragma once

#include <cuda_runtime_api.h>

#include <string>

#include "caffeine/error.hpp"

namespace caffeine::gpu {

inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next launch would be blamed for it
  throw Error(std::string("CUDA failed to ") + action + ": " + cudaGetErrorString(status));
}

// For destructors, which cannot throw.
void warn_on_failure(cudaError_t status, const char* action);

}  // namespace caffeine::gpu
