#pragma once

#include <omp.h>

#include <algorithm>
#include <vector>

#include "ops/kernels/views.hpp"

// The loops that kernels/backend.hpp describes, as OpenMP threads.
namespace caffeine::ops {

#define CAFFEINE_KERNEL
using Backend = OnCpu;

// On the CPU, one thread has a whole row or block.
struct Team {
  static constexpr int lane = 0;
  static constexpr int width = 1;
  static constexpr int kWidest = 1;
  static constexpr int kBlock = 1;

  Team(int /*lane*/, int /*width*/) {}
  template <class R, class Combine>
  R reduce(R value, Combine /*combine*/) const {
    return value;
  }
};

namespace cpu {

inline constexpr int64_t kLeastParallelWork = 1 << 14;

#ifdef __x86_64__
template <class Work>
[[gnu::target("avx2,fma"), gnu::flatten]] void with_avx2(const Work& work) {
  work();
}
#endif

// Vector kernels are compiled twice, and the CPU picks.
template <bool kVectors, class Work>
void run_widest(const Work& work) {
#ifdef __x86_64__
  if constexpr (kVectors) {
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return with_avx2(work);
  }
#endif
  work();
}

}  // namespace cpu

template <int V, class R, int K, class Body>
void sweep(OnCpu /*on*/, Extent extent, const Totals<R, K>& totals, const Body& body) {
  // A task is a run of pixels that stays in the cache while its channels are walked.
  const int64_t lanes = int64_t{extent.packs} * V;
  const int64_t run = extent.channels_adjacent ? std::clamp<int64_t>(8192 / lanes, 16, 256) : 1024;
  const int packs_a_task = extent.channels_adjacent ? extent.packs : 1;
  const int64_t runs = ceil_div(extent.pixels, run);
  const int64_t tasks = runs * (extent.packs / packs_a_task);
  const int threads = lanes * extent.pixels < cpu::kLeastParallelWork ? 1 : omp_get_max_threads();
  const int64_t sums_pitch = round_up(K * lanes, 16);
  std::vector<double> sums(totals.wanted() ? threads * sums_pitch : 0);

#pragma omp parallel for schedule(static) num_threads(threads)
  for (int64_t task = 0; task < tasks; ++task) {
    const auto first = static_cast<int>(task % runs * run);
    const auto count = static_cast<int>(std::min<int64_t>(run, extent.pixels - first));
    const int begin = static_cast<int>(task / runs) * packs_a_task * V;
    cpu::run_widest<(V > 1)>([&] {
      const Body local = body;  // which stores through its pointers cannot change
      for (int c = begin; c < begin + packs_a_task * V; c += V) {
        if constexpr (K == 0) {
          local(c, Pixels{{first, 1, count}, first == 0});
        } else {
          const auto part = local(c, Pixels{{first, 1, count}, first == 0});
          for (int k = 0; k < K && !sums.empty(); ++k) {
            double* own = &sums[omp_get_thread_num() * sums_pitch + k * lanes + c];
            for (int i = 0; i < V; ++i) own[i] += part[k][i];
          }
        }
      }
    });
  }

  for (int k = 0; k < K; ++k) {
    for (int64_t c = 0; c < lanes && totals.rows[k] != nullptr; ++c) {
      double total = totals.rows[k][c];
      for (int thread = 0; thread < threads; ++thread)
        total += sums[thread * sums_pitch + k * lanes + c];
      totals.rows[k][c] = static_cast<R>(total);
    }
  }
}

template <class Body>
void for_each_block(OnCpu /*on*/, int64_t blocks, const Body& body) {
#pragma omp parallel for schedule(static) if (blocks > 16)
  for (int64_t block = 0; block < blocks; ++block) body(block, Team(0, 1));
}

template <class Body>
void run_once(OnCpu /*on*/, const Body& body) {
  body();
}

}  // namespace caffeine::ops
