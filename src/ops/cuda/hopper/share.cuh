#pragma once

#include "ops/cuda/hopper/arguments.hpp"
#include "ops/cuda/hopper/ptx.cuh"

namespace caffeine::ops::hopper {

// A block has two teams, each of a warpgroup that multiplies and of warps that drain its results.
inline constexpr int kTeams = 2;
inline constexpr int kDrainWarps = 3;
// Named barriers, one for each team.
inline constexpr int kTurnBarrier = 1;
inline constexpr int kDrainBarrier = kTurnBarrier + kTeams;

// The work of a block or of a team. Its channels never change, so weights can stay in shared memory
// and per-channel sums in registers.
struct Share {
  int group;
  int channel;  // the first, within the group
  int split;
  Phase w, h;
  int first_tile;
  int tile_step;
  int to_other = 0;  // from a tile to the one that the other team does next

  __device__ __forceinline__ explicit Share(const ConvArgs& args)
      : channel((blockIdx.x >> args.splits_log2) * args.blocks * kBlockChannels),
        split(blockIdx.x & ((1 << args.splits_log2) - 1)),
        first_tile(blockIdx.z),
        tile_step(gridDim.z) {
    const auto across = args.phases_w.count.divide(blockIdx.y);
    const auto down = args.phases_h.count.divide(across.quotient);
    group = down.quotient;
    w = args.phases_w.each[across.remainder];
    h = args.phases_h.each[down.remainder];
  }

  __device__ __forceinline__ Share(const ConvArgs& args, int team) : Share(args) {
    if (args.blocks == kTeams) {
      channel += team * kBlockChannels;
    } else if (args.rows == kTeams) {
      to_other = team * tile_step;
    } else {
      to_other = tile_step;
      first_tile += team * tile_step;
      tile_step *= kTeams;
    }
  }
};

// The block of a cluster that finishes a channel of the tile.
__device__ __forceinline__ int owner_of(const ConvArgs& args, int offset) {
  return (offset << args.splits_log2) / kBlockChannels;
}

// A staged result has a row of 64 channels for each place, whose 16-byte packs are swizzled.
template <class T>
__device__ __forceinline__ uint32_t staged_pack(int place, int pack) {
  return place * kBlockChannels * int{sizeof(T)} + (pack ^ (place & 7)) * 16;
}

}  // namespace caffeine::ops::hopper
