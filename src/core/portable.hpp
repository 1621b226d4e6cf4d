#pragma once

#include <cstdint>

// Marks a function that both the CPU's and the GPU's code call.
#ifdef __CUDACC__
#define CAFFEINE_HD __host__ __device__ __forceinline__
#else
#define CAFFEINE_HD [[gnu::always_inline]] inline
#endif

// Unrolls the next loop on a GPU, to keep several loads in flight.
#ifdef __CUDA_ARCH__
#define CAFFEINE_PRAGMA(text) _Pragma(#text)
#define CAFFEINE_UNROLL(count) CAFFEINE_PRAGMA(unroll count)
#else
#define CAFFEINE_UNROLL(count)
#endif

namespace caffeine {

CAFFEINE_HD constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
CAFFEINE_HD constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

// Divides numbers below 2^31 by a multiplication and a shift.
class Divisor {
 public:
  struct Result {
    int quotient;
    int remainder;
  };

  Divisor() = default;
  explicit Divisor(int64_t divisor) : value_(divisor > 0 ? static_cast<int>(divisor) : 1) {
    while ((int64_t{1} << shift_) < value_) ++shift_;
    multiplier_ = static_cast<uint32_t>((((uint64_t{1} << shift_) - value_) << 32) / value_ + 1);
  }

  friend bool operator==(const Divisor&, const Divisor&) = default;
  CAFFEINE_HD int value() const { return value_; }
  CAFFEINE_HD Result divide(int number) const {
    const auto n = static_cast<uint32_t>(number);
    const auto high = static_cast<uint32_t>((uint64_t{n} * multiplier_) >> 32);
    const auto quotient = static_cast<int>((high + n) >> shift_);
    return {quotient, number - quotient * value_};
  }

 private:
  int value_ = 1;
  uint32_t multiplier_ = 1;
  uint32_t shift_ = 0;
};

}  // namespace caffeine
