#pragma once

#include "ops/cuda/tiles/block_sum.cuh"
#include "ops/cuda/tiles/sink_view.hpp"

namespace caffeine::ops::tiles {

// V values as the words that hold them, which the compiler leaves packed until they are used.
template <class T, int V>
struct Words {
  Pack<uint32_t, V * sizeof(T) / 4> words;

  __device__ __forceinline__ static Words at(const T* address) {
    return {load_pack<V * sizeof(T) / 4>(reinterpret_cast<const uint32_t*>(address))};
  }

  __device__ __forceinline__ Vec<float, V> values() const {
    Vec<float, V> result;
    for (int i = 0; i < V; ++i) {
      const uint32_t word = words.values[i * sizeof(T) / 4];
      if constexpr (std::is_same_v<T, F16>) {
        result[i] = __half2float(__ushort_as_half(i % 2 == 0 ? word : word >> 16));
      } else if constexpr (std::is_same_v<T, Bf16>) {
        result[i] = __uint_as_float(i % 2 == 0 ? word << 16 : word & 0xFFFF0000);
      } else {
        result[i] = __uint_as_float(word);
      }
    }
    return result;
  }
};

// One thread's way into a sink, for the same V channels of any number of pixels.
template <class T, int V, SinkKind kKind = kAnySink>
class SinkWriter {
 public:
  using Values = Vec<float, V>;
  // What the sink reads for one pixel.
  struct Inputs {
    Words<T, V> addend;
    Words<T, V> companion;
    uint32_t mask;
  };

  __device__ __forceinline__ SinkWriter(const SinkView& sink, int channel)
      : sink_(sink), channel_(channel) {
    if (!active()) return;
    if (does(kActivates) && sink.bias) {
      shift_ = Words<T, V>::at(static_cast<const T*>(sink.bias) + channel).values();
    }
    if (does(kHasPartner)) shift_ = load<V>(sink.center + channel);
  }

  __device__ bool active() const { return channel_ < sink_.channels; }
  // Any of this work.
  __device__ bool does(unsigned work) const {
    return (certain_work(kKind) & work) != 0 || (sink_.work & possible_work(kKind) & work) != 0;
  }

  // For moments of f32: a guess at the products, the same in every thread with these channels.
  __device__ __forceinline__ void choose_pivot(const Values& guess, bool record) {
    pivot_ = guess + shift_;
    if (record) store(sink_.totals + 2 * sink_.totals_pitch + channel_, pivot_);
  }

  __device__ __forceinline__ void prefetch(int pixel) const {
    if (does(kAdds)) prefetch_to_l2(address(sink_.addend, pixel));
    if (does(kGates | kHasPartner)) prefetch_to_l2(address(sink_.companion, pixel));
    if (does(kMasks)) prefetch_to_l2(mask_byte(pixel));
  }

  __device__ __forceinline__ void fetch(Inputs& inputs, int pixel) const {
    if (does(kAdds)) inputs.addend = Words<T, V>::at(address(sink_.addend, pixel));
    if (does(kGates | kHasPartner)) {
      inputs.companion = Words<T, V>::at(address(sink_.companion, pixel));
    }
    if (does(kMasks)) inputs.mask = *mask_byte(pixel);
  }

  __device__ __forceinline__ void put(int pixel, Values v, const Inputs& inputs) {
    if (does(kAdds)) v = v + inputs.addend.values();
    if (does(kActivates)) {
      v = map([&](float value) { return max_keeping_nan(value, sink_.least); }, v + shift_);
    }
    if (does(kGates)) {
      v = map([](float value, float gate) { return gate > 0 ? value : 0; }, v,
              inputs.companion.values());
    } else if (does(kMasks)) {
      const uint32_t open = inputs.mask >> (V < kChannelPack ? channel_ % kChannelPack : 0);
      for (int i = 0; i < V; ++i) v[i] = (open & (1U << i)) != 0 ? v[i] : 0;
    }
    store(static_cast<T*>(sink_.result) + (pixel * sink_.pitch + channel_), v);
    if (does(kTakesMoments)) {
      const Values deviation = sizeof(T) == 4 ? v - pivot_ : v;
      first_ = first_ + deviation;
      second_ = second_ + deviation * deviation;
    } else if (does(kTakesSums)) {
      first_ = first_ + v;
      if (does(kHasPartner)) second_ = second_ + v * (inputs.companion.values() - shift_);
    }
  }

  // Adds the block's totals to the sink's. Thread t must have the (t % lanes)th V channels from
  // `first_channel`, and the whole block must call this.
  __device__ __forceinline__ void finish(int first_channel, int lanes, int scratch) const {
    if (!does(kTakesMoments | kTakesSums)) return;
    Vec<float, 2 * V> both;
    for (int i = 0; i < V; ++i) {
      both[i] = first_[i];
      both[V + i] = second_[i];
    }
    sum_over_block(both, lanes, scratch, [&](int lane, int index, float total) {
      const int row = index / V;
      const int channel = first_channel + lane * V + index % V;
      if ((row == 0 || does(kTakesMoments | kHasPartner)) && channel < sink_.channels) {
        atomicAdd(sink_.totals + row * sink_.totals_pitch + channel, total);
      }
    });
  }

 private:
  __device__ const uint8_t* mask_byte(int pixel) const {
    return sink_.mask + static_cast<unsigned>(pixel * sink_.channels + channel_) / kChannelPack;
  }
  __device__ const T* address(const Rows& rows, int pixel) const {
    return static_cast<const T*>(rows.data) + (pixel * rows.pitch + channel_);
  }

  const SinkView& sink_;
  int channel_;
  Values shift_{};  // the bias or the center
  Values pivot_{};
  Values first_{};
  Values second_{};
};

// A SinkWriter's interface for a result that is only stored.
template <class T>
struct PlainWriter {
  struct Inputs {};

  T* result;
  int pitch;
  int channels;
  int channel;

  __device__ bool active() const { return channel < channels; }
  __device__ void fetch(Inputs&, int) const {}
  __device__ void put(int pixel, const Vec<float, kChannelPack>& v, const Inputs&) const {
    store(result + (pixel * pitch + channel), v);
  }
};

}  // namespace caffeine::ops::tiles
