#include "ops/cuda/hopper/arguments.hpp"
#include "ops/cuda/launch.cuh"
#include "ops/numbers.hpp"

namespace caffeine::ops::hopper {
namespace {

constexpr int kThreads = 256;
constexpr int kTotalLanes = 4;

// The rows of a block share the splits, so that a small gradient still has many loads in flight.
template <class T>
__global__ void __launch_bounds__(kThreads)
    total(const float* __restrict__ partials, int splits, int64_t count, void* result) {
  __shared__ Vec<float, kTotalLanes> rows[kThreads];
  await_inputs();
  const int64_t index = (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) * kTotalLanes;
  auto sum = Vec<float, kTotalLanes>::all(0);
  if (index < count) {
#pragma unroll 4
    for (int split = threadIdx.y; split < splits; split += blockDim.y) {
      sum = sum + load<kTotalLanes>(partials + split * count + index);
    }
  }
  rows[threadIdx.y * blockDim.x + threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y != 0 || index >= count) return;
  for (int row = 1; row < blockDim.y; ++row) sum = sum + rows[row * blockDim.x + threadIdx.x];
  store(static_cast<T*>(result) + index, sum);
}

constexpr int kSide = 32;

__global__ void __launch_bounds__(kThreads)
    transpose(const float* from, float* to, int outputs, int taps, int inputs) {
  __shared__ float tile[kSide][kSide + 1];
  await_inputs();
  const int64_t group = int64_t(blockIdx.z / taps) * outputs * taps * inputs;
  const int64_t tap = blockIdx.z % taps;
  const int input = blockIdx.x * kSide, output = blockIdx.y * kSide;
  const int x = threadIdx.x;
  for (int y = threadIdx.y; y < kSide; y += blockDim.y) {
    if (output + y >= outputs || input + x >= inputs) continue;
    tile[y][x] = from[group + (int64_t{output + y} * taps + tap) * inputs + input + x];
  }
  __syncthreads();
  for (int y = threadIdx.y; y < kSide; y += blockDim.y) {
    if (input + y >= inputs || output + x >= outputs) continue;
    to[group + (int64_t{input + y} * taps + tap) * outputs + output + x] = tile[x][y];
  }
}

}  // namespace

void launch_total(const Stream& stream, DType type, const float* partials, int splits,
                  int64_t count, void* result) {
  const int rows = std::min(std::bit_floor(unsigned(ceil_div(splits, 4))), 32u);
  const dim3 block(kThreads / rows, rows);
  const LaunchShape shape{dim3(ceil_div(count, block.x * kTotalLanes)), block};
  const auto kernel = type == DType::bf16  ? total<Bf16>
                      : type == DType::f16 ? total<F16>
                                           : total<float>;
  launch_kernel(stream, kernel, shape, partials, splits, count, result);
}

void launch_transpose(const Stream& stream, const float* from, float* to, int groups, int outputs,
                      int taps, int inputs) {
  const dim3 grid(ceil_div(inputs, kSide), ceil_div(outputs, kSide), groups * taps);
  launch_kernel(stream, transpose, {grid, dim3(kSide, kThreads / kSide)}, from, to, outputs, taps,
                inputs);
}

}  // namespace caffeine::ops::hopper
