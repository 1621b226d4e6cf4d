#pragma once

#include "caffeine/types.hpp"
#include "ops/cuda/launch.cuh"
#include "ops/numbers.hpp"

namespace caffeine::ops::tiles {

// A graph starts only once all earlier work is done, whereas outside one a library's kernel may let
// its successor start before it has waited for anything itself.
inline bool is_captured(const Stream& stream) {
  cudaStreamCaptureStatus status{};
  gpu::check(cudaStreamIsCapturing(stream.handle(), &status), "ask about a capture");
  return status == cudaStreamCaptureStatusActive;
}

// Calls `action` with a value of the C++ type for f32, bf16 or f16.
template <class Action>
auto with_type(DType type, Action action) {
  if (type == DType::bf16) return action(Bf16{});
  return type == DType::f16 ? action(F16{}) : action(float{});
}

}  // namespace caffeine::ops::tiles
