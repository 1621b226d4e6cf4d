#pragma once

#include <array>
#include <string>

#include "caffeine/error.hpp"
#include "ops/numbers.hpp"
#include "ops/sink.hpp"

// Kernels address a tensor by pixel (item and position) and channel; views hide layout and type.
namespace caffeine::ops {

// The pixels that one thread works on.
struct Pixels {
  struct Iterator {
    int pixel;
    int step;
    int left;
    CAFFEINE_HD int operator*() const { return pixel; }
    CAFFEINE_HD void operator++() { pixel += --left > 0 ? step : 0; }
    CAFFEINE_HD bool operator!=(int /*end*/) const { return left > 0; }
  };

  Iterator first;
  bool leads;  // true for one thread of each channel
  CAFFEINE_HD Iterator begin() const { return first; }
  CAFFEINE_HD int end() const { return 0; }
};

inline int checked_index(int64_t count, const Tensor& tensor) {
  if (count > INT32_MAX)
    throw Error("a tensor of " + describe(tensor) + " has an extent over 2^31");
  return static_cast<int>(count);
}

// V is 1 for a planar tensor and kChannelPack for a channels-last one.
template <class T, int V>
struct View {
  using Values = Vec<Real<T>, V>;

  T* base = nullptr;
  int pitch = 0;
  int channels = 0;
  Divisor positions;

  View() = default;
  View(const Tensor& tensor, const void* address)
      : base(static_cast<T*>(const_cast<void*>(address))),
        pitch(checked_index(tensor.pitch, tensor)),
        channels(static_cast<int>(tensor.channels())),
        positions(tensor.positions()) {
    if (tensor && (tensor.channels_last() != (V > 1) || size_of(tensor.type) != sizeof(T))) {
      throw std::logic_error("a kernel was given " + describe(tensor) + " in another format");
    }
  }

  CAFFEINE_HD explicit operator bool() const { return base != nullptr; }
  CAFFEINE_HD T* at(int pixel, int c) const {
    if constexpr (V > 1) {
      return base + c + int64_t{pixel} * pitch;
    } else {
      const auto [item, position] = positions.divide(pixel);
      return base + (int64_t{item} * pitch + c) * positions.value() + position;
    }
  }
  CAFFEINE_HD Pack<T, V> pack(int pixel, int c) const { return load_pack<V>(at(pixel, c)); }
  CAFFEINE_HD Values load(int pixel, int c) const { return widen(pack(pixel, c)); }
  // Keeps the padding at zero.
  CAFFEINE_HD void store(int pixel, int c, Values values) const {
    if (V > 1 && c + V > channels) {
      for (int i = 0; i < V; ++i) values[i] = c + i < channels ? values[i] : 0;
    }
    ops::store(at(pixel, c), values);
  }
};

// A pack of each of two tensors; the second is zero if its tensor is "none".
template <class T, int V>
CAFFEINE_HD std::array<Pack<T, V>, 2> fetch_pair(const View<T, V>& first, const View<T, V>& second,
                                                 int pixel, int c) {
  std::array<Pack<T, V>, 2> loaded{first.pack(pixel, c)};
  if (second) loaded[1] = second.pack(pixel, c);
  return loaded;
}

// A vector with one value a channel, such as a parameter; `missing` stands in for "none".
template <class R, int V>
struct PerChannel {
  const R* base;
  int count;
  R missing;

  CAFFEINE_HD Vec<R, V> load(int c) const {
    if (base != nullptr && c + V <= count) return ops::load<V>(base + c);
    Vec<R, V> values;
    for (int i = 0; i < V; ++i)
      values[i] = base != nullptr && c + i < count ? base[c + i] : missing;
    return values;
  }
};

// What a kernel is compiled for.
template <class T, int V>
struct Form {
  using Type = T;
  using R = Real<T>;
  using Values = Vec<R, V>;
  static constexpr int lanes = V;

  static View<T, V> in(const Tensor& tensor) { return {tensor, tensor.data()}; }
  static View<T, V> out(const Tensor& tensor) { return {tensor, tensor.mutable_data()}; }
  static PerChannel<R, V> per_channel(const Tensor& tensor, R missing = 0) {
    if (reinterpret_cast<uintptr_t>(tensor.data()) % alignof(Pack<R, V>) != 0) {
      throw Error("a parameter's memory must be aligned to 16 bytes");
    }
    return {tensor.data<R>(), static_cast<int>(tensor.count()), missing};
  }
};

// A tensor of any format, read one number at a time.
struct AnyView {
  const void* base;
  DType type;
  Divisor positions;
  int64_t item_stride;
  int64_t position_stride;
  int64_t channel_stride;

  explicit AnyView(const Tensor& tensor)
      : base(tensor.data()),
        type(tensor.type),
        positions(tensor.positions()),
        item_stride(tensor.pitch * tensor.positions()),
        position_stride(tensor.channels_last() ? tensor.pitch : 1),
        channel_stride(tensor.channels_last() ? 1 : tensor.positions()) {}

  CAFFEINE_HD int64_t start_of(int pixel) const {
    const auto [item, position] = positions.divide(pixel);
    return item * item_stride + position * position_stride;
  }
};

// Calls action(T{}) for a type of numbers that is known only at run time.
template <class Action>
CAFFEINE_HD auto with_number_type(DType type, Action action) {
  if (type == DType::bf16) return action(Bf16{});
#ifdef __CUDACC__
  if (type == DType::f16) return action(F16{});
#endif
  return type == DType::f32 ? action(float{}) : action(double{});
}

// Reads base[index(lane)] for each lane, or 0 where the index is negative.
template <class R, int V, class Index>
CAFFEINE_HD Vec<R, V> gather(const void* base, DType type, Index index) {
  return with_number_type(type, [&](auto zero) {
    using T = decltype(zero);
    Vec<R, V> values;
    for (int i = 0; i < V; ++i) {
      const int64_t at = index(i);
      values[i] =
          at < 0 ? 0 : static_cast<R>(static_cast<Real<T>>(static_cast<const T*>(base)[at]));
    }
    return values;
  });
}

template <class R, int V, class Index>
CAFFEINE_HD void scatter(void* base, DType type, const Vec<R, V>& values, Index index) {
  with_number_type(type, [&](auto zero) {
    using T = decltype(zero);
    for (int i = 0; i < V; ++i) {
      static_cast<T*>(base)[index(i)] = static_cast<T>(static_cast<Real<T>>(values[i]));
    }
  });
}

// Where the K per-channel sums of a sweep go; a null row is not wanted.
template <class R, int K>
struct Totals {
  std::array<R*, K> rows{};
  std::array<int64_t, K> block_strides{};  // 0 unless each GPU block has a copy of its own

  void set(int index, const Tensor& sums, int row) {
    if (!sums || row >= sums.shape[1]) return;
    rows[index] = sums.mutable_data<R>() + row * sums.shape[2];
    block_strides[index] = sums.shape[0] > 1 ? sums.shape[1] * sums.shape[2] : 0;
  }
  static Totals of(const Tensor& sums) {
    Totals totals;
    for (int row = 0; row < std::min(K, 2); ++row) totals.set(row, sums, row);
    return totals;
  }
  CAFFEINE_HD bool wanted() const {
    bool any = false;
    for (int k = 0; k < K; ++k) any = any || rows[k] != nullptr;
    return any;
  }
};

// What a sweep covers.
struct Extent {
  int pixels;
  int packs;
  bool channels_adjacent;
  bool backwards = false;  // start with the end, which the kernel before has just left in the cache

  static Extent of(const Tensor& tensor) {
    const int64_t packs =
        tensor.channels_last() ? tensor.lanes() / kChannelPack : tensor.channels();
    return {checked_index(tensor.pixels(), tensor), checked_index(packs, tensor),
            tensor.channels_last() || tensor.positions() == 1};
  }
};

template <class R, int V>
CAFFEINE_HD Vec<R, V> apply_mask(Vec<R, V> values, unsigned bits) {
  for (int i = 0; i < V; ++i) values[i] = (bits >> i & 1) != 0 ? values[i] : 0;
  return values;
}

template <class R, int V>
CAFFEINE_HD uint8_t signs_of(const Vec<R, V>& values) {
  unsigned bits = 0;
  for (int i = 0; i < V; ++i) bits |= (values[i] > 0 ? 1U : 0U) << i;
  return bits;
}

template <class R, int V>
CAFFEINE_HD Vec<R, V> rectify(Vec<R, V> values) {
  for (int i = 0; i < V; ++i) values[i] = values[i] < 0 ? 0 : values[i];
  return values;
}

// All of a Sink but its bias, moments and signs.
// A kernel that is short of registers also has a version that is not kFull, and takes only sums.
template <class T, int V, bool kFull = true>
struct SinkView {
  using F = Form<T, V>;
  using Values = typename F::Values;
  using Sums = std::array<Values, 2>;

  View<T, V> out, addend;
  View<T, V> other;  // the gate or the partner
  const uint8_t* mask;
  PerChannel<Real<T>, V> center;
  int packs;
  bool relu, gated;

  // With `stores` false, only the sums are made.
  SinkView(F /*form*/, const Sink& sink, bool stores = true)
      : out(stores ? F::out(sink.tensor) : View<T, V>()),
        addend(F::in(sink.addend)),
        other(F::in(sink.gate ? sink.gate : sink.partner)),
        mask(sink.mask.data<uint8_t>()),
        center(F::per_channel(sink.center)),
        packs(Extent::of(sink.tensor).packs),
        relu(sink.relu),
        gated(sink.gate) {}

  CAFFEINE_HD Values start(int c, bool /*leads*/) const { return center.load(c); }

  // What the sink itself reads for a pixel. Fetching it first lets all the loads go out together.
  struct Fetched {
    Pack<T, V> added;
    Pack<T, V> other;
    unsigned bits;
  };
  CAFFEINE_HD Fetched fetch(int pixel, int c) const {
    Fetched fetched{};
    if (!kFull) return fetched;
    if (addend) fetched.added = addend.pack(pixel, c);
    if (other) fetched.other = other.pack(pixel, c);
    if (mask != nullptr) fetched.bits = mask[int64_t{pixel} * packs + c / V];
    return fetched;
  }

  CAFFEINE_HD void put(int pixel, int c, Values values, const Fetched& fetched,
                       const Values& middle, Sums& sums) const {
    if (kFull) {
      if (addend) values = values + widen(fetched.added);
      if (relu) values = rectify(values);
      if (gated)
        values = map([](auto v, auto g) { return g > 0 ? v : 0; }, values, widen(fetched.other));
      if (mask != nullptr) values = apply_mask(values, fetched.bits);
    }
    if (out) out.store(pixel, c, values);
    sums[0] = sums[0] + values;
    if (kFull && other && !gated) sums[1] = sums[1] + values * (widen(fetched.other) - middle);
  }

  // Takes compute(pixel) for each of the pixels.
  template <class Compute>
  CAFFEINE_HD Sums fill(int c, Pixels pixels, Compute compute) const {
    Sums sums{};
    const Values middle = start(c, pixels.leads);
    for (const int pixel : pixels) {
      const Fetched fetched = fetch(pixel, c);
      put(pixel, c, compute(pixel), fetched, middle, sums);
    }
    return sums;
  }
};

}  // namespace caffeine::ops
