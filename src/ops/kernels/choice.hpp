#pragma once

#include <cmath>

#include "ops/kernels/views.hpp"

// Finding and using a window's first maximum. On a GPU, 16-bit values are compared two at a time
// and never widened, without which max pooling is bound by arithmetic, not by memory.
namespace caffeine::ops {

// -1 is no cell.
template <int V>
using Cell = std::conditional_t<V == 1, int32_t, uint8_t>;
template <int V>
using Choices = View<Cell<V>, V>;

// A NaN is the maximum, so that it reaches the loss.
template <class T, int V>
class Best {
 public:
  CAFFEINE_HD Best(float floor, int cell) {
    for (int i = 0; i < V; ++i) {
      values_[i] = floor;
      cells_[i] = cell;
    }
  }
  CAFFEINE_HD void offer(const Pack<T, V>& pack, int cell) {
    const auto offered = widen(pack);
    for (int i = 0; i < V; ++i) {
      const bool wins = (offered[i] > values_[i]) | std::isnan(offered[i]);
      values_[i] = wins ? offered[i] : values_[i];
      cells_[i] = wins ? cell : cells_[i];
    }
  }
  CAFFEINE_HD Pack<T, V> values() const { return narrow<T>(values_); }
  CAFFEINE_HD Pack<Cell<V>, V> cells() const {
    Pack<Cell<V>, V> pack;
    for (int i = 0; i < V; ++i) pack.values[i] = cells_[i];
    return pack;
  }

 private:
  Vec<Real<T>, V> values_;
  Vec<int, V> cells_;
};

// Negates the channels whose direction is negative, which turns their maximum into a minimum.
template <class T, int V, bool kActive>
class SignFlip {
 public:
  CAFFEINE_HD explicit SignFlip(const Vec<Real<T>, V>& directions)
      : signs_(words_of(narrow<T>(
            map([](Real<T> d) { return d < 0 ? -Real<T>{0} : Real<T>{0}; }, directions)))) {}

  CAFFEINE_HD Pack<T, V> operator()(Pack<T, V> pack) const {
    if (!kActive) return pack;
    Words words = words_of(pack);
    for (int i = 0; i < kWords; ++i) words.values[i] ^= signs_.values[i];
    std::memcpy(static_cast<void*>(&pack), &words, sizeof pack);
    return pack;
  }

 private:
  static constexpr int kWords = sizeof(Pack<T, V>) / 4;
  using Words = Pack<uint32_t, kWords>;

  CAFFEINE_HD static Words words_of(const Pack<T, V>& pack) {
    Words words;
    std::memcpy(&words, &pack, sizeof words);
    return words;
  }

  Words signs_;
};

// An output's gradient, with the cells that its channels chose.
template <class T, int V>
struct Chosen {
  static constexpr int kWords = sizeof(Cell<V>) * V / 4;

  Pack<T, V> gradient;
  Pack<uint32_t, kWords> cells;

  CAFFEINE_HD void discard_if(bool absent) {
    for (uint32_t& word : cells.values) word |= absent ? ~0U : 0;
  }
  // Adds the gradient of the channels that chose this cell. A byte is tested where it lies.
  CAFFEINE_HD void add_to(Vec<Real<T>, V>& sum, int cell) const {
    const auto values = widen(gradient);
    const uint32_t wanted = V > 1 ? cell * 0x01010101U : cell;
    for (int i = 0; i < V; ++i) {
      const bool chose = ((cells.values[i / 4] ^ wanted) & (V > 1 ? 0xFFU << i % 4 * 8 : ~0U)) == 0;
#ifdef __CUDA_ARCH__
      if (chose) sum[i] += values[i];
#else
      sum[i] += chose ? values[i] : 0;
#endif
    }
  }
};

#ifdef __CUDA_ARCH__
template <class T>
using Pair = std::conditional_t<std::is_same_v<T, Bf16>, __nv_bfloat162, __half2>;

template <class T>
requires(sizeof(T) == 2) class Best<T, 8> {
 public:
  __device__ Best(float floor, int cell) {
    for (int i = 0; i < 4; ++i) {
      values_[i] = Pair<T>(T(floor), T(floor));
      cells_[i] = cell * 0x10001U | (cell < 0 ? ~0U : 0);
    }
  }
  __device__ void offer(const Pack<T, 8>& pack, int cell) {
    for (int i = 0; i < 4; ++i) {
      const Pair<T> offered = reinterpret_cast<const Pair<T>*>(pack.values)[i];
      const unsigned wins = __hgt2_mask(offered, values_[i]);
      values_[i] = __hmax2_nan(offered, values_[i]);
      cells_[i] = (cells_[i] & ~wins) | (cell * 0x10001U & wins);
    }
  }
  __device__ Pack<T, 8> values() const {
    Pack<T, 8> pack;
    for (int i = 0; i < 4; ++i) reinterpret_cast<Pair<T>*>(pack.values)[i] = values_[i];
    return pack;
  }
  __device__ Pack<uint8_t, 8> cells() const {
    Pack<uint8_t, 8> pack;
    reinterpret_cast<uint2&>(pack) = {__byte_perm(cells_[0], cells_[1], 0x6420),
                                      __byte_perm(cells_[2], cells_[3], 0x6420)};
    return pack;
  }

 private:
  Pair<T> values_[4];
  unsigned cells_[4];
};
#endif

}  // namespace caffeine::ops
