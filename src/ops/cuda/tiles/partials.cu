#include "ops/cuda/tiles/partials.hpp"

#include "ops/cuda/tiles/dispatch.cuh"
#include "ops/cuda/tiles/layout.hpp"

namespace caffeine::ops::tiles {
namespace {

constexpr int kThreads = 128;
constexpr int kLoadsInFlight = 8;

// Each four filters of a weight are summed by `sharers` lanes of one warp.
template <class T>
__global__ void __launch_bounds__(kThreads)
    add_up(const float* partials, T* w, int parts, int depth, int filters, int sharers) {
  const int fours = kWarpThreads / sharers;
  const int warp = (blockIdx.x * kThreads + threadIdx.x) / kWarpThreads;
  const int sharer = threadIdx.x % kWarpThreads / fours;
  const int first = (warp * fours + threadIdx.x % fours) * 4;
  const int count = depth * filters;
  const int target = first % filters * depth + first / filters;
  await_inputs();

  Vec<float, 4> total{};
  for (int part = sharer; part < parts && first < count; part += kLoadsInFlight * sharers) {
    Vec<float, 4> loaded[kLoadsInFlight] = {};
    for (int i = 0; i < kLoadsInFlight; ++i) {
      const int64_t own = part + i * sharers;
      if (own < parts) loaded[i] = load<4>(partials + own * count + first);
    }
    for (const auto& four : loaded) total = total + four;
  }
  for (int distance = fours; distance < kWarpThreads; distance *= 2) {
    for (int i = 0; i < 4; ++i) total[i] += __shfl_xor_sync(~0U, total[i], distance);
  }
  if (sharer > 0 || first >= count) return;
  for (int i = 0; i < 4; ++i) w[target + i * depth] = static_cast<T>(total[i]);
}

}  // namespace

Tensor make_partials(const Program& program, int parts, const Tensor& w) {
  return program.temporary({parts, w.count() / w.items(), w.items()}, {DType::f32});
}

void add_up_partials(Program& program, const Tensor& partials, const Tensor& w) {
  const int parts = partials.shape[0];
  int sharers = 1;
  while (sharers < 16 && sharers * kLoadsInFlight < parts) sharers *= 2;
  const unsigned blocks = ceil_div(w.count() / 4 * sharers, kThreads);
  program.add(Step{"add up weight gradient", {{partials}, {w}}, [=](const Stream& stream) {
                     with_type(w.type, [&]<class T>(T) {
                       launch_kernel(stream, add_up<T>, {blocks, kThreads}, partials.data<float>(),
                                     w.mutable_data<T>(), parts, partials.shape[1],
                                     partials.shape[2], sharers);
                     });
                   }});
}

}  // namespace caffeine::ops::tiles
