#include "ops/cuda/tiles/partials.hpp"

#include "ops/cuda/tiles/dispatch.cuh"
#include "ops/cuda/tiles/layout.hpp"

namespace caffeine::ops::tiles {
namespace {

constexpr int kThreads = 128;
constexpr int kLoadsInFlight = 8;

struct Sizes {
  int parts;
  int count;  // of one part
  Divisor filters;
  Divisor channels;  // in the partials
  int tap_pitch;     // in w
  int filter_pitch;
  int sharer_bits;  // log2 of the lanes of a warp that sum the same four filters of a weight
};

template <class T>
__global__ void __launch_bounds__(kThreads) add_up(const float* partials, T* w, Sizes sizes) {
  const int fours = kWarpThreads >> sizes.sharer_bits;
  const int warp = (blockIdx.x * kThreads + threadIdx.x) / kWarpThreads;
  const int sharer = (threadIdx.x % kWarpThreads << sizes.sharer_bits) / kWarpThreads;
  const int first = (warp * fours + (threadIdx.x & (fours - 1))) * 4;
  const bool active = first < sizes.count;
  await_inputs();

  Vec<float, 4> total{};
#pragma unroll 1
  for (int part = sharer; part < sizes.parts; part += kLoadsInFlight << sizes.sharer_bits) {
    Vec<float, 4> loaded[kLoadsInFlight] = {};
    for (int i = 0; i < kLoadsInFlight; ++i) {
      const int own = part + (i << sizes.sharer_bits);
      if (active && own < sizes.parts) {
        loaded[i] = load<4>(partials + first + int64_t{own} * sizes.count);
      }
    }
    for (const auto& four : loaded) total = total + four;
  }
#pragma unroll 1
  for (int distance = fours; distance < kWarpThreads; distance *= 2) {
    for (int i = 0; i < 4; ++i) total[i] += __shfl_xor_sync(~0U, total[i], distance);
  }
  if (sharer > 0 || !active) return;
  const auto [element, filter] = sizes.filters.divide(first);
  const auto [tap, channel] = sizes.channels.divide(element);
  for (int i = 0; i < 4; ++i) {
    w[(filter + i) * sizes.filter_pitch + tap * sizes.tap_pitch + channel] =
        static_cast<T>(total[i]);
  }
}

}  // namespace

Tensor make_partials(const Program& program, int parts, const Tensor& w, int64_t channels) {
  return program.temporary({parts, w.positions(), channels, w.items()}, {DType::f32});
}

void add_up_partials(Program& program, const Tensor& partials, const Tensor& w) {
  Sizes sizes{.parts = static_cast<int>(partials.items()),
              .count = static_cast<int>(partials.count() / partials.items()),
              .filters = Divisor(w.items()),
              .channels = Divisor(partials.shape[2]),
              .tap_pitch = static_cast<int>(w.channels()),
              .filter_pitch = static_cast<int>(w.channels() * w.positions())};
  while (sizes.sharer_bits < 4 && kLoadsInFlight << sizes.sharer_bits < sizes.parts) {
    ++sizes.sharer_bits;
  }
  const unsigned blocks = ceil_div(sizes.count / 4 << sizes.sharer_bits, kThreads);
  program.add(Step{"add up weight gradient", {{partials}, {w}}, [=](const Stream& stream) {
                     with_type(w.type, [&]<class T>(T) {
                       launch_kernel(stream, add_up<T>, {blocks, kThreads}, partials.data<float>(),
                                     w.mutable_data<T>(), sizes);
                     });
                   }});
}

}  // namespace caffeine::ops::tiles
