#pragma once

#include <algorithm>

#include "core/portable.hpp"

// How blocks share out a matrix product and lay it out in shared memory. The product is rows x
// columns, summed over depth; "outer" is an operand's axis that is not depth.
namespace caffeine::ops::tiles {

inline constexpr int kWarpThreads = 32;
inline constexpr int kChunkBytes = 16;  // of one copy
inline constexpr int kStepBytes = 32;   // of depth, in one tensor-core instruction

// The part of the product that one warp holds in registers.
struct TileShape {
  int rows;
  int columns;
  friend bool operator==(TileShape, TileShape) = default;
};

// A block's warps share its columns, and split its rows and the depth of each stage.
struct Team {
  TileShape tile;
  int row_warps;
  int depth_warps;
  Divisor by_row_warps{row_warps};
  Divisor by_depth_warps{depth_warps};

  CAFFEINE_HD int warps() const { return row_warps * depth_warps; }
  CAFFEINE_HD int threads() const { return warps() * kWarpThreads; }
  CAFFEINE_HD int rows() const { return row_warps * tile.rows; }
};

// An operand's tile in shared memory: a line for each outer index or, if transposed, for each
// depth. Lines are padded so that fragments load without bank conflicts.
struct Panel {
  int lines;
  Divisor chunks;  // of a line
  int pitch;       // in bytes

  Panel() = default;
  Panel(int outer, int depth, int element_bytes, bool transposed)
      : lines(transposed ? depth : outer),
        chunks((transposed ? outer : depth) * element_bytes / kChunkBytes),
        pitch((chunks.value() + (transposed && element_bytes == 4 ? 2 : 1)) * kChunkBytes) {}
  CAFFEINE_HD int bytes() const { return lines * pitch; }
};

// A warp hands over its tile this many rows at a time.
inline constexpr int kMostBandRows = 32;

// Of sum_over_block(), for `values` a thread.
CAFFEINE_HD constexpr int block_sum_plane(int threads) { return 4 * threads + 16; }
constexpr int block_sum_bytes(int threads, int values) {
  return static_cast<int>(ceil_div(values, 4) * block_sum_plane(threads) * sizeof(float));
}

// What a team needs in order to drain its tiles, and then to add up a sink's totals.
inline int scratch_bytes(const Team& team) {
  const int band = std::min(team.tile.rows, kMostBandRows) * team.tile.columns * sizeof(float);
  return std::max(team.warps() * band, block_sum_bytes(team.threads(), 16));
}

}  // namespace caffeine::ops::tiles
