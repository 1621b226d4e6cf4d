#pragma once

#include "ops/cuda/hopper/ring.cuh"
#include "ops/cuda/hopper/share.cuh"
#include "ops/cuda/hopper/wgmma.cuh"
#include "ops/cuda/launch.cuh"

// Both loaders and the multipliers walk a tile's sum in the same order: lines of taps, the taps in
// a line that need a load of their own, chunks of channels, and the taps that share a load.
namespace caffeine::ops::hopper {

// The loaders go through each of a block's tiles once for each row.
struct Visit {
  int tile;
  int row = 0;

  __device__ __forceinline__ explicit Visit(const Share& share) : tile(share.first_tile) {}
  __device__ __forceinline__ void advance(const ConvArgs& args, const Share& share) {
    if (++row < args.rows) return;
    row = 0;
    tile += share.tile_step;
  }
};

template <class T>
__device__ __forceinline__ void load_source(const ConvArgs& args) {
  const Share share(args);
  const int chunk_channels = args.row_bytes / sizeof(T);
  const int first_input =
      share.group * args.group_inputs + share.split * args.chunks * chunk_channels;
  Ring ring(args.source_ring);
  for (Visit visit(share); visit.tile < args.tiles; visit.advance(args, share)) {
    const Run run(args.source, visit.tile * args.tile_places);
    if (visit.tile == share.first_tile) await_inputs();
    const int down = share.h.offset + visit.row * args.source.stride_h / 2;
    for (int r = 0; r < args.taps_h.count; ++r) {
      for (int s = 0; s < args.taps_w.count; s += args.shifts) {
#pragma unroll 1
        for (int chunk = 0; chunk < args.chunks; ++chunk, ring.advance()) {
          ring.wait_empty();
          arrive_expecting(ring.full(), args.source_bytes);
          run.copy(ring.tile(), ring.full(), first_input + chunk * chunk_channels,
                   share.w.offset + s * args.taps_w.step, down + r * args.taps_h.step);
        }
      }
    }
  }
}

template <class T>
__device__ __forceinline__ void load_weights(const ConvArgs& args) {
  const Share share(args);
  const int chunk_channels = args.row_bytes / sizeof(T);
  Ring ring(args.weights_ring);
  const auto load = [&](int tap, int input) {
    ring.wait_empty();
    arrive_expecting(ring.full(), args.weights_bytes);
    uint32_t to = ring.tile();
#pragma unroll 1
    for (int i = 0; i < args.stage_taps; ++i, tap += args.taps_w.next) {
#pragma unroll
      for (int block = 0; block < kTeams; ++block) {
        if (block == args.blocks) break;
        const int output = share.channel + block * kBlockChannels;
        copy_box(to, ring.full(), args.weights,
                 args.transposed
                     ? make_int4(tap * args.group_outputs + output, input, share.group, 0)
                     : make_int4(tap * args.group_inputs + input, output, share.group, 0));
        to += kBlockChannels * args.row_bytes;
      }
    }
    ring.advance();
  };
  if (args.early_weights) {
    allow_next_launch();
  } else {
    await_inputs();
  }
  for (Visit visit(share); visit.tile < args.tiles; visit.advance(args, share)) {
    for (int r = 0; r < args.taps_h.count; ++r) {
      const int line = share.h.first_tap + r * args.taps_h.next + share.w.first_tap;
      for (int s = 0; s < args.taps_w.count; s += args.shifts) {
        for (int chunk = 0; chunk < args.chunks; ++chunk) {
          int shift = 0;
#pragma unroll 1
          do {
            load(line + (s + shift) * args.taps_w.next,
                 (share.split * args.chunks + chunk) * chunk_channels);
          } while ((shift += args.stage_taps) < args.shifts);
        }
      }
    }
    if (args.resident) break;
  }
}

// Rounds a warpgroup's sums and lays them out by place.
template <class T, int N>
__device__ __forceinline__ void stage(const Accumulators<N>& sums, uint32_t tile) {
  const int warp = threadIdx.x / kWarp % 4;
  const int lane = lane_index();
  if constexpr (sizeof(T) == 2) {
    const uint32_t row = tile + staged_pack<T>(lane / 16 * 8 + lane % 8, 2 * warp + lane / 8 % 2);
#pragma unroll
    for (int i = 0; i < N / 2; i += 8) {
      Vec<float, 8> values;
      for (int j = 0; j < 8; ++j) values[j] = sums[i + j];
      const Pack<T, 8> pack = narrow<T>(values);
      store_transposed(row + staged_pack<T>(2 * i, 0), reinterpret_cast<const uint4&>(pack));
    }
  } else {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int channel = 16 * warp + lane / 4 + i / 2 * 8;
      const uint32_t first =
          tile + staged_pack<T>(lane % 4 * 2 + i % 2, channel / 4) + channel % 4 * sizeof(T);
#pragma unroll
      for (int j = 0; j < N / 8; ++j) {
        store_shared(first + staged_pack<T>(8 * j, 0), sums[4 * j + i]);
      }
    }
  }
}

// Each warp sends its sums to the block that owns its channels, which adds them up in a fixed
// order.
template <int N>
__device__ __forceinline__ void add_splits(const ConvArgs& args, int split, Accumulators<N>& sums) {
  constexpr int kWarpBytes = kWarp * sizeof(sums);
  const int warp = threadIdx.x / kWarp;
  const int owner = owner_of(args, 16 * warp);
  const Ring inbox(args.inbox);
  const auto slot = [&](int sender) {
    return inbox.tile() + (((warp << args.splits_log2) + sender) % 4) * kWarpBytes +
           lane_index() * 16;
  };
  if (owner != split) {
    const uint32_t to = in_block(slot(split), owner), barrier = in_block(inbox.full(), owner);
#pragma unroll
    for (int i = 0; i < N / 2; i += 4) {
      send(to + i * kWarp * sizeof(float), barrier,
           {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]});
    }
    return;
  }
  inbox.wait_full();
#pragma unroll 1
  for (int sender = 0; sender < 1 << args.splits_log2; ++sender) {
    if (sender == split) continue;
#pragma unroll
    for (int i = 0; i < N / 2; i += 4) {
      const uint4 part = load_shared(slot(sender) + i * kWarp * sizeof(float));
      for (int j = 0; j < 4; ++j) sums[i + j] += __uint_as_float((&part.x)[j]);
    }
  }
}

template <class T>
__device__ __forceinline__ float bias_of(const ConvArgs& args, const Share& share, int row) {
  const int channel = share.channel + threadIdx.x / kWarp % 4 * 16 + row;
  if (args.sink.bias == nullptr || channel >= args.group_outputs) return 0;
  return static_cast<const T*>(args.sink.bias)[share.group * args.group_outputs + channel];
}

// The weights are the tensor cores' left operand and the N places their right one. That way few
// channels still make a wide instruction, and N can be chosen to fill the last wave.
template <class T, int N, bool kTransposed>
__device__ __forceinline__ void multiply(const ConvArgs& args, int team) {
  constexpr int kWeightsSlice = kTransposed ? kSliceBytes / sizeof(T) * kWidestRow : kSliceBytes;
  const Share share(args, team);
  const bool alternate = args.blocks != kTeams;
  const int block_bytes = kBlockChannels * args.row_bytes;
  const int shift_bytes = args.taps_w.step * args.row_bytes;
  const int load_stages = args.stage_taps == 1 ? args.shifts : 1;
  const Operand left =
      Operand(kTransposed ? kWidestRow : args.row_bytes) + (alternate ? 0 : team * block_bytes);
  const Operand right(args.row_bytes);
  await_inputs();
  const float bias[2] = {bias_of<T>(args, share, lane_index() / 4),
                         bias_of<T>(args, share, lane_index() / 4 + 8)};
  Ring source(args.source_ring), weights(args.weights_ring), staging(args.staging[team]);

  for (int tile = share.first_tile; tile < args.tiles; tile += share.tile_step) {
    Accumulators<N> sums;
    clear(sums);
    if (alternate && (team == 1 || tile != share.first_tile)) {
      source.skip(args.loads);
      weights.skip(args.loads * load_stages);
      if (args.take_turns) sync_named(kTurnBarrier + team, kTeams * kWarpgroup);
    }
    if (args.resident) weights.rewind();

    HeldStage held_source, held_weights;
    const auto consume = [&]<int kSlices>() {
      Operand b = right + source.tile();
      source.wait_full();
      int stages = load_stages;
#pragma unroll 1
      do {
        Operand a = left + weights.tile();
        weights.wait_full();
        int taps = args.stage_taps;
#pragma unroll 1
        do {
          multiply_slices<T, kTransposed, false, kSlices>(sums, a, kWeightsSlice, b, kSliceBytes);
          a = a + args.blocks * block_bytes;
          b = b + shift_bytes;
          held_source.release();
          held_weights.release();
        } while (--taps > 0);
        held_weights.take(weights);
      } while (--stages > 0);
      held_source.take(source);
    };
#pragma unroll 1
    for (int load = 0; load < args.loads; load += args.chunks) {
#pragma unroll 1
      for (int chunk = args.last_slices == 4 ? 0 : 1; chunk < args.chunks; ++chunk) {
        consume.template operator()<4>();
      }
      if (args.last_slices == 1) consume.template operator()<1>();
      if (args.last_slices == 2) consume.template operator()<2>();
      if (args.last_slices == 3) consume.template operator()<3>();
    }
    if (args.take_turns && tile + share.to_other < args.tiles) {
      arrive_named(kTurnBarrier + 1 - team, kTeams * kWarpgroup);
    }
    finish_products(sums);
    held_source.release();
    held_weights.release();

    if constexpr (N <= kMostSplitPlaces) {
      if (args.splits_log2 > 0) add_splits<N>(args, share.split, sums);
    }
    // Only now, since the tensor cores would truncate the products to a large bias's precision.
    if (args.sink.bias != nullptr) {
#pragma unroll
      for (int i = 0; i < N / 2; ++i) sums[i] += bias[i / 2 % 2];
    }
    staging.wait_empty();
    stage<T, N>(sums, staging.tile());
    arrive_warp(staging.full());
    staging.advance();
  }
}

}  // namespace caffeine::ops::hopper
