#pragma once

#include "ops/cuda/tiles/layout.hpp"
#include "ops/cuda/tiles/sink_view.hpp"

// A matrix product in small tiles, for products so small that latency decides. A block streams
// panels of both operands through shared memory, and its warps split their depth.
namespace caffeine::ops::tiled_gemm {

inline constexpr tiles::TileShape kSmallTile{16, 16};
inline constexpr tiles::TileShape kLargeTile{32, 32};
inline constexpr int kMostWarps = 8;
inline constexpr int kBuffers = 3;

constexpr bool left_is_transposed(ConvPass pass) { return pass == ConvPass::weights; }
constexpr bool right_is_transposed(ConvPass pass) { return pass != ConvPass::forward; }

struct Plan {
  int rows;
  int columns;
  int depth;
  tiles::Team team;
  int stages;
  int stage_depth;
  tiles::Panel left;
  tiles::Panel right;

  CAFFEINE_HD int stage_bytes() const { return left.bytes() + right.bytes(); }
  int shared_bytes() const {
    return std::max(std::min(stages, kBuffers) * stage_bytes(), scratch_bytes(team));
  }
  unsigned row_blocks() const { return ceil_div(rows, team.rows()); }
  unsigned column_blocks() const { return ceil_div(columns, team.tile.columns); }
};

void launch(const Stream& stream, const ConvTask& task, const Plan& plan, bool early_weights);

}  // namespace caffeine::ops::tiled_gemm
