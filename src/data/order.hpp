#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace caffeine::data {

// The numbers below `count`, in an order that depends on the seed alone.
std::vector<int64_t> shuffled(int64_t count, uint64_t seed);

// Which of `count` things comes at each position of endless passes over them.
class Order {
 public:
  Order(int64_t count, bool shuffles) : count_(count), shuffles_(shuffles) {}

  int64_t at(uint64_t position, uint64_t seed);

 private:
  int64_t count_;
  bool shuffles_;
  std::optional<uint64_t> pass_seed_;
  std::vector<int64_t> pass_;
};

}  // namespace caffeine::data
