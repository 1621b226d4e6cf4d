#include "data/order.hpp"

#include <numeric>

#include "core/random.hpp"

namespace caffeine::data {

// std::shuffle differs between standard libraries, and a snapshot may move between them.
std::vector<int64_t> shuffled(int64_t count, uint64_t seed) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t i = count - 1; i > 0; --i)
    std::swap(order[i], order[derive_seed(seed, i) % (i + 1)]);
  return order;
}

int64_t Order::at(uint64_t position, uint64_t seed) {
  const auto index = static_cast<int64_t>(position % count_);
  if (!shuffles_) return index;
  const uint64_t pass_seed = derive_seed(seed, position / count_);
  if (pass_seed != pass_seed_) pass_ = shuffled(count_, pass_seed);
  pass_seed_ = pass_seed;
  return pass_[index];
}

}  // namespace caffeine::data
