#pragma once

#include <omp.h>

#include <algorithm>
#include <future>
#include <vector>

namespace caffeine::data {

// Calls action(i) for each i below `count`, on up to `wanted` threads but no more than 16, and
// throws what the earliest failing call threw. OpenMP's workers would spin between batches, on
// cores that the net needs.
template <class Action>
void in_parallel(int64_t count, int64_t wanted, const Action& action) {
  const int64_t threads = wanted <= 1 ? 1 : std::min<int64_t>({wanted, 16, omp_get_num_procs()});
  const auto run_share = [&](int64_t share) {
    const int64_t end = count * (share + 1) / threads;
    for (int64_t i = count * share / threads; i < end; ++i) action(i);
  };
  std::vector<std::future<void>> others(threads - 1);
  for (int64_t share = 1; share < threads; ++share) {
    others[share - 1] = std::async(std::launch::async, run_share, share);
  }
  run_share(0);
  for (std::future<void>& other : others) other.get();
}

}  // namespace caffeine::data
