#pragma once

#include "ops/cuda/hopper/ring.cuh"
#include "ops/cuda/hopper/share.cuh"
#include "ops/cuda/hopper/words.cuh"
#include "ops/cuda/launch.cuh"
#include "runtime/tensor.hpp"

namespace caffeine::ops::hopper {

// A warp that takes its team's staged results through the sink, a batch of places at a time. Each
// lane keeps to one 16-byte pack of channels. A sink with no operands in memory leaves registers
// for larger batches.
template <class T, bool kOperands>
class Drain {
 public:
  __device__ __forceinline__ Drain(const ConvArgs& args, int team, int warp)
      : args_(args), sink_(args.sink), share_(args, team), team_(team), warp_(warp) {}

  __device__ __forceinline__ void run() {
    if (share_.first_tile >= args_.tiles) return;
    const int pack = lane_index() % kRowPacks;
    live_ = has_channel(pack * V);
    const int own = live_ ? channel(pack * V) : 0;
    result_ = column(sink_.result, own * sizeof(T));
    addend_ = column(sink_.addend, own * sizeof(T));
    other_ = column(sink_.other, own * sizeof(T));
    mask_ = column(sink_.signs.pitch != 0 ? sink_.signs : sink_.mask, own / kChannelPack);
    Position at = after({share_.first_tile, 0, warp_ * kBatch - kRound});
    int pixel = pixel_at(at);
    await_inputs();
    if (sink_.center != nullptr) center_ = load<V>(sink_.center + own);
    if (has_late_bias()) center_ = load<V>(static_cast<const T*>(sink_.late_bias) + own);

    Ring staging(args_.staging[team_]);
    if (kPivoted && sink_.moments) {
      staging.wait_full();
      center_ = values_of(load_shared(staging.tile() + staged_pack<T>(0, pack)));
    }
    for (int tile = share_.first_tile; tile < args_.tiles; tile += share_.tile_step) {
      if (!kOperands) staging.wait_full();
      bool staged = true;
      const auto release = [&] {
        if (staged && (at.tile != tile || at.part != 0)) {
          arrive_warp(staging.empty());
          staged = false;
        }
      };
      release();
#pragma unroll 1
      while (at.tile == tile) {
        Batch batch;
        each([&](int i) { batch.pixels[i] = __shfl_sync(kAllLanes, pixel, row_of(i)); });
        if (kOperands) fetch(batch);
        const uint32_t rows = staging.tile() + staged_pack<T>(at.start, 0);
        at = after(at);
        pixel = pixel_at(at);
        if (kOperands) prefetch(pixel);
        if (staged) {
          if (kOperands) staging.wait_full();
          each([&](int i) {
            batch.values[i] = load_shared(rows + staged_pack<T>(row_of(i), pack));
          });
        } else {
          each([&](int i) { batch.values[i] = {}; });
        }
        release();
        finish(batch);
        if (sink_.sums != nullptr) accumulate(batch);
      }
      staging.advance();
    }
    if (sink_.sums != nullptr) add_totals();
  }

 private:
  static constexpr int V = 16 / sizeof(T);
  static constexpr int kRowPacks = kBlockChannels / V;
  static constexpr int kRows = kWarp / kRowPacks;
  static constexpr int kDepth = kOperands ? 4 : 8;  // packs that a lane has in flight
  static constexpr int kBatch = kDepth * kRows;
  static constexpr int kRound = kDrainWarps * kBatch;
  static constexpr int kMostWraps = ceil_div(kRound, kTilePlaces[0]);
  static_assert(!kOperands || kRound <= kTilePlaces[0], "each warp must have a batch in each tile");
  // 16-bit values are too coarse to gain from a pivot.
  static constexpr bool kPivoted = sizeof(T) == 4;
  using Values = Vec<float, V>;

  struct Position {
    int tile;
    int part;
    int start;
  };

  struct Batch {
    int pixels[kDepth];  // negative for none
    uint4 values[kDepth];
    uint4 addends[kDepth];
    uint4 others[kDepth];
    uint32_t masks[kDepth];
  };

  template <class Action>
  __device__ __forceinline__ static void each(Action action) {
#pragma unroll
    for (int i = 0; i < kDepth; ++i) action(i);
  }
  __device__ __forceinline__ static int row_of(int i) {
    return i * kRows + lane_index() / kRowPacks;
  }
  __device__ __forceinline__ bool has_late_bias() const {
    return kOperands && !kPivoted && sink_.late_bias != nullptr;
  }
  __device__ __forceinline__ bool has_channel(int offset) const {
    return share_.channel + offset < args_.group_outputs && owner_of(args_, offset) == share_.split;
  }
  __device__ __forceinline__ int channel(int offset) const {
    return share_.group * args_.group_outputs + share_.channel + offset;
  }
  __device__ __forceinline__ static Values values_of(const uint4& words) {
    return Word<T>::values(words);
  }

  // The lane's own part of a plane. The shuffle keeps it from being worked out at every use.
  __device__ __forceinline__ static Plane column(const Plane& plane, int byte) {
    const auto own = reinterpret_cast<uint64_t>(plane.address + byte);
    return {reinterpret_cast<char*>(__shfl_sync(kAllLanes, own, lane_index())), plane.pitch};
  }
  template <class U>
  __device__ __forceinline__ static U* address(const Plane& plane, int pixel) {
    U* sum;
    asm("mad.wide.s32 %0, %1, %2, %3;"
        : "=l"(sum)
        : "r"(pixel), "r"(plane.pitch), "l"(plane.address));
    __builtin_assume(__isGlobal(sum));
    return sum;
  }

  // The warps take the batches in turn, from tile to tile.
  __device__ __forceinline__ Position after(Position at) const {
    const int end = (args_.tile_places + kBatch - 1) & -kBatch;
    at.start += kRound;
#pragma unroll
    for (int i = 0; i < kMostWraps; ++i) {
      const bool next_part = at.start >= end;
      const bool next_tile = next_part && at.part + 1 == sink_.parts;
      at = {next_tile ? at.tile + share_.tile_step : at.tile, next_tile ? 0 : at.part + next_part,
            next_part ? at.start - end : at.start};
    }
    return at;
  }

  // Each lane finds the pixel of one place of a batch.
  __device__ __forceinline__ int pixel_at(const Position& at) const {
    const int index = at.start + lane_index() % kBatch;
    const int place = at.tile * args_.tile_places + index;
    const auto [down, right] = sink_.parts_across.divide(at.part);
    const auto [line, w] = args_.source.line.divide(place);
    const auto [item, h] = args_.source.lines.divide(line);
    const int x = share_.w.first_result + right + w * sink_.w.step;
    const int y = share_.h.first_result + down + h * sink_.h.step;
    const bool real = (index < args_.tile_places) & (place < args_.places) & (x < sink_.w.extent) &
                      (y < sink_.h.extent);
    return real ? (item * sink_.h.extent + y) * sink_.w.extent + x : -1;
  }

  // The lanes that found the same pixel take 64 bytes of it each.
  __device__ __forceinline__ void prefetch(int pixel) const {
    const int offset = lane_index() / kBatch * 64 / int{sizeof(T)};
    if (pixel < 0 || !has_channel(offset)) return;
    const auto from = [&](const Plane& plane, uint32_t byte) {
      if (plane.pitch != 0) prefetch_to_l2(address<char>(plane, pixel) + byte);
    };
    from(sink_.addend, channel(offset) * sizeof(T));
    from(sink_.other, channel(offset) * sizeof(T));
    from(sink_.mask, uint32_t(channel(offset)) / kChannelPack);
  }

  // Pixel 0 stands in for none, so that the loads need no condition.
  __device__ __forceinline__ void fetch(Batch& batch) const {
    const auto from = [&](const Plane& plane, auto* to, auto type) {
      if (plane.pitch == 0) return;
      each([&](int i) { to[i] = *address<decltype(type)>(plane, max(batch.pixels[i], 0)); });
    };
    from(addend_, batch.addends, uint4{});
    from(other_, batch.others, uint4{});
    if (sink_.signs.pitch == 0) from(mask_, batch.masks, uint8_t{});
  }

  __device__ __forceinline__ void finish(Batch& batch) const {
    using W = Word<T>;
    const auto change = [&](auto function) {
      each([&](int i) {
        uint4& v = batch.values[i];
        v = {function(v.x, i, 0), function(v.y, i, 1), function(v.z, i, 2), function(v.w, i, 3)};
      });
    };
    const auto word = [](const uint4& pack, int j) { return (&pack.x)[j]; };
    if (has_late_bias()) {
      each([&](int i) {
        const Values sum = values_of(batch.values[i]) + values_of(batch.addends[i]) + center_;
        copy_pack<uint4>(&batch.values[i], narrow<T>(sum).values);
      });
    } else if (kOperands && addend_.pitch != 0) {
      change([&](uint32_t v, int i, int j) { return W::add(v, word(batch.addends[i], j)); });
    }
    if (sink_.relu) change([](uint32_t v, int, int) { return W::relu(v); });
    if (kOperands && sink_.gated) {
      change([&](uint32_t v, int i, int j) { return v & W::positive(word(batch.others[i], j)); });
    }
    if (kOperands && sink_.mask.pitch != 0) {
      change([&](uint32_t v, int i, int j) { return v & W::open(batch.masks[i], j); });
    }
    each([&](int i) {
      store_if(live_ && batch.pixels[i] >= 0, address<uint4>(result_, batch.pixels[i]),
               batch.values[i]);
    });
    if (sink_.signs.pitch == 0) return;
    each([&](int i) {
      store_if(live_ && batch.pixels[i] >= 0, address<uint8_t>(mask_, batch.pixels[i]),
               W::signs(batch.values[i]));
    });
  }

  __device__ __forceinline__ void accumulate(const Batch& batch) {
    // What is no pixel counts as zero.
    const auto add = [&](auto shift, auto product) {
      each([&](int i) {
        const bool real = batch.pixels[i] >= 0;
        const Values values = values_of(real ? shift(batch.values[i]) : uint4{});
        if (kPivoted) count_ += real;
        sums_ = sums_ + values;
        product(values, i);
      });
    };
    const auto same = [](const uint4& words) { return words; };
    if (sink_.moments) {
      const auto from_pivot = [&](const uint4& words) {
        if constexpr (kPivoted) {
          return std::bit_cast<uint4>(values_of(words) - center_);
        } else {
          return words;
        }
      };
      add(from_pivot, [&](const Values& values, int) { products_ = products_ + values * values; });
    } else if (kOperands && sink_.partnered) {
      add(same, [&](const Values& values, int i) {
        products_ = products_ + values * (values_of(batch.others[i]) - center_);
      });
    } else {
      add(same, [](const Values&, int) {});
    }
  }

  // The first team to get here sets the pivot for all. A zero goes in as -0, to count as set.
  __device__ __forceinline__ static float agree(float* pivot, float own) {
    const uint32_t earlier = atomicCAS(reinterpret_cast<uint32_t*>(pivot), 0,
                                       own == 0 ? 1u << 31 : __float_as_uint(own));
    return earlier == 0 ? own : __uint_as_float(earlier);
  }

  // Sums over the team's lanes in its staging tile, then adds once for each channel.
  __device__ __forceinline__ void add_totals() {
    constexpr int kThreads = kDrainWarps * kWarp;
    using Part = std::conditional_t<kPivoted, float4, float2>;
    auto* table = reinterpret_cast<Part*>(shared_memory + args_.staging[team_].offset);
    const int thread = warp_ * kWarp + lane_index();
    sync_named(kDrainBarrier + team_, kThreads);
#pragma unroll
    for (int i = 0; i < V; ++i) {
      Part& part = table[i * (kThreads + 1) + thread];
      part.x = sums_[i];
      part.y = products_[i];
      if constexpr (kPivoted) part.z = count_, part.w = center_[i];
    }
    sync_named(kDrainBarrier + team_, kThreads);
    if (thread >= kBlockChannels || !has_channel(thread)) return;

    const Part* parts = table + thread % V * (kThreads + 1) + thread / V;
    float sum = 0, product = 0, count = 0;
#pragma unroll
    for (int i = 0; i < kThreads; i += kRowPacks) {
      sum += parts[i].x;
      product += parts[i].y;
      if constexpr (kPivoted) count += parts[i].z;
    }
    float* totals = sink_.sums + channel(thread);
    if constexpr (kPivoted) {
      const float shift =
          sink_.moments ? parts->w - agree(totals + 2 * sink_.sums_pitch, parts->w) : 0;
      product += shift * (2 * sum + count * shift);
      sum += count * shift;
    }
    atomicAdd(totals, sum);
    if (sink_.moments || sink_.partnered) atomicAdd(totals + sink_.sums_pitch, product);
  }

  const ConvArgs& args_;
  const SinkArgs& sink_;
  const Share share_;
  const int team_;
  const int warp_;
  bool live_;  // the lane's channels exist
  Plane result_, addend_, other_;
  Plane mask_;                      // or the signs
  Values center_ = Values::all(0);  // or the late bias, or the team's pivot
  Values sums_ = Values::all(0);
  Values products_ = Values::all(0);
  float count_ = 0;
};

template <class T>
__device__ __forceinline__ void drain(const ConvArgs& args, int team, int warp) {
  if ((args.sink.addend.pitch | args.sink.other.pitch | args.sink.mask.pitch) != 0) {
    Drain<T, true>(args, team, warp).run();
  } else {
    Drain<T, false>(args, team, warp).run();
  }
}

}  // namespace caffeine::ops::hopper
