#pragma once

#include "ops/cuda/tiles/layout.hpp"
#include "ops/cuda/tiles/ptx.cuh"
#include "runtime/tensor.hpp"

namespace caffeine::ops::tiles {

enum class Side { left, right };

// A warp's view of an operand in shared memory, where an element's place is the sum of an offset
// for its outer index and one for its depth. Chunks run along depth, or along outer if transposed.
template <class T, Side kSide, bool kTransposed, int kOuter>
class Operand {
 public:
  using Fragments = uint32_t[kOuter / 16][4];

  template <class OuterOffset>
  __device__ __forceinline__ explicit Operand(OuterOffset outer_offset) {
    for (int fragment = 0; fragment < kOuter / 16; ++fragment) {
      for (int half = 0; half < kHalves; ++half) {
        const int index = kByWord ? lane() / 4 + 8 * half
                                  : 8 * outer_half(lane() / 8) + (kTransposed ? 0 : lane() % 8);
        outer_[fragment][half] = outer_offset(16 * fragment + index);
      }
    }
  }

  template <class DepthOffset>
  __device__ __forceinline__ void load(Fragments& to, int step, DepthOffset depth_offset) const {
    constexpr int kHalfStep = kStepBytes / 2 / sizeof(T);
    int depth[kHalves];
    for (int half = 0; half < kHalves; ++half) {
      const unsigned index =
          kByWord ? lane() % 4 + kHalfStep * half
                  : kHalfStep * depth_half(lane() / 8) + (kTransposed ? lane() % 8 : 0);
      depth[half] = depth_offset(2U * kHalfStep * step + index);
    }
    for (int fragment = 0; fragment < kOuter / 16; ++fragment) {
      if constexpr (kByWord) {
        for (int i = 0; i < 4; ++i) {
          to[fragment][i] =
              *shared_at<uint32_t>(outer_[fragment][outer_half(i)] + depth[depth_half(i)]);
        }
      } else {
        load_matrices<kTransposed>(to[fragment], outer_[fragment][0] + depth[0]);
      }
      if constexpr (sizeof(T) == 4) {
        for (uint32_t& word : to[fragment]) word = round_to_tf32(word);
      }
    }
  }

 private:
  static constexpr bool kByWord = kTransposed && sizeof(T) == 4;  // ldmatrix transposes halves
  static constexpr int kHalves = kByWord ? 2 : 1;

  __device__ static int lane() { return threadIdx.x % kWarpThreads; }
  // The quarter of a fragment that each of its four registers holds.
  __device__ static int outer_half(int word) { return kSide == Side::left ? word % 2 : word / 2; }
  __device__ static int depth_half(int word) { return kSide == Side::left ? word / 2 : word % 2; }

  int outer_[kOuter / 16][kHalves];
};

// The offsets, for an Operand, of a panel at `place`.
template <class T, bool kTransposed>
__device__ __forceinline__ auto outer_in(const Panel& panel, int first = 0) {
  return [stride = kTransposed ? static_cast<int>(sizeof(T)) : panel.pitch, first](int outer) {
    return (first + outer) * stride;
  };
}
template <class T, bool kTransposed>
__device__ __forceinline__ auto depth_in(const Panel& panel, int place) {
  return [stride = kTransposed ? panel.pitch : static_cast<int>(sizeof(T)), place](int depth) {
    return place + depth * stride;
  };
}

// One warp's share of its team's product.
template <class T, int kRows, int kColumns>
class WarpTile {
 public:
  static constexpr int kPacks = kColumns / kChannelPack;

  // Each stage has `steps` of depth.
  __device__ __forceinline__ WarpTile(const Team& team, int steps)
      : team_(team),
        row_warp_(team.by_row_warps.divide(threadIdx.x / kWarpThreads).remainder),
        depth_warp_(team.by_row_warps.divide(threadIdx.x / kWarpThreads).quotient),
        first_step_(team.by_depth_warps.divide(steps * depth_warp_).quotient),
        end_step_(team.by_depth_warps.divide(steps * (depth_warp_ + 1)).quotient) {}

  __device__ int first_row() const { return row_warp_ * kRows; }
  // The first of the pack of columns that this thread writes.
  __device__ static int own_column() { return threadIdx.x % kPacks * kChannelPack; }

  __device__ __forceinline__ void clear() {
    for (auto& row : sums_) {
      for (auto& part : row) part[0] = part[1] = part[2] = part[3] = 0;
    }
  }

  template <class Left, class LeftDepth, class Right, class RightDepth>
  __device__ __forceinline__ void multiply(const Left& left, LeftDepth left_depth,
                                           const Right& right, RightDepth right_depth) {
    const auto take = [&](int step) {
      typename Left::Fragments a;
      typename Right::Fragments b;
      left.load(a, step, left_depth);
      right.load(b, step, right_depth);
      for (int i = 0; i < kRows / 16; ++i) {
        for (int j = 0; j < kPacks; ++j) {
          multiply_add<T>(sums_[i][j], a[i], b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
        }
      }
    };
    // With no branch between two steps, the loads of the second overlap the first.
    int step = first_step_;
#pragma unroll 1
    for (; step + 1 < end_step_; step += 2) {
      take(step);
      take(step + 1);
    }
    if (step < end_step_) take(step);
  }

  // Adds up the team's tiles through shared memory, and gives the writer this thread's pack of some
  // of the rows. `pixel_of(row)` is negative for a row to drop. The whole block must call this.
  template <class Writer, class PixelOf>
  __device__ __forceinline__ void drain(int scratch, Writer& writer, PixelOf pixel_of) {
    // What a sink reads is fetched early where there are registers for it.
    constexpr bool kFetchEarly = kRows * kColumns * sizeof(T) <= 2048;
#pragma unroll 1
    for (int band = 0; band < kRows; band += kBandRows) {
      int pixels[kTurns];
      typename Writer::Inputs inputs[kTurns] = {};
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) {
        const int row = row_of(turn);
        const int pixel = pixel_of(first_row() + band + row);
        pixels[turn] = row < kBandRows && writer.active() ? pixel : -1;
        if (kFetchEarly && pixels[turn] >= 0) writer.fetch(inputs[turn], pixels[turn]);
      }
      meet_sharers();
      hand_over_band(scratch);
      meet_sharers();
      Values values[kTurns];
      gather(scratch, values);
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) {
        if (pixels[turn] < 0) continue;
        if (!kFetchEarly) writer.fetch(inputs[turn], pixels[turn]);
        writer.put(pixels[turn], values[turn], inputs[turn]);
      }
    }
  }

 private:
  using Values = Vec<float, kChannelPack>;

  static constexpr int kBandRows = kRows < kMostBandRows ? kRows : kMostBandRows;
  static constexpr int kBandBytes = kBandRows * kColumns * sizeof(float);
  static constexpr int kTurnRows = kWarpThreads / kPacks;
  static constexpr int kTurns = kBandRows / kTurnRows;

  // Chunks are swapped within a row, so that neither writing nor reading has bank conflicts.
  __device__ static int place_in_band(unsigned row, unsigned column) {
    const unsigned bank_row = row * kPacks / 4;
    const unsigned swap = (bank_row % kPacks * 2) ^ (bank_row % 2);
    return (row * kColumns + (column ^ (swap * 4))) * sizeof(float);
  }

  __device__ int row_of(int turn) const {
    return (depth_warp_ + turn * team_.depth_warps) * kTurnRows +
           threadIdx.x % kWarpThreads / kPacks;
  }

  __device__ __forceinline__ void meet_sharers() const {
    if (team_.depth_warps > 1) {
      __syncthreads();
    } else {
      __syncwarp();
    }
  }

  // Writes the first band, and moves the others up.
  __device__ __forceinline__ void hand_over_band(int scratch) {
    const unsigned lane = threadIdx.x % kWarpThreads;
    const int band = scratch + threadIdx.x / kWarpThreads * kBandBytes;
    for (int row = 0; row < kBandRows; row += 8) {
      for (int j = 0; j < kPacks; ++j) {
        const float* pair = &sums_[row / 16][j][row / 8 % 2 * 2];
        const int place = place_in_band(lane / 4, 8 * j + lane % 4 * 2) + place_in_band(row, 0);
        store<float, 2>(shared_at<float>(band + place), {pair[0], pair[1]});
      }
    }
    for (int i = kBandRows / 16; i < kRows / 16; ++i) {
      for (int j = 0; j < kPacks; ++j) {
        for (int k = 0; k < 4; ++k) sums_[i - kBandRows / 16][j][k] = sums_[i][j][k];
      }
    }
  }

  // Turns are whole rows of banks apart, so all have the same swaps.
  __device__ __forceinline__ void gather(int scratch, Values (&values)[kTurns]) const {
    const int first = scratch + row_warp_ * kBandBytes + place_in_band(row_of(0), own_column());
    const auto pack_of = [&](int sharer, int turn) {
      const int place = first + sharer * team_.row_warps * kBandBytes +
                        turn * team_.depth_warps * place_in_band(kTurnRows, 0);
      const auto low = load<4>(shared_at<float>(place));
      const auto high = load<4>(shared_at<float>(place ^ kChunkBytes));
      return Values{low[0], low[1], low[2], low[3], high[0], high[1], high[2], high[3]};
    };
    if (team_.depth_warps == 1) {
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) values[turn] = pack_of(0, turn);
      return;
    }
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      values[turn] = {};
      if (2 * turn >= kTurns || row_of(turn) >= kBandRows) continue;
#pragma unroll 4
      for (int i = 0; i < team_.depth_warps; ++i) values[turn] = values[turn] + pack_of(i, turn);
    }
  }

  const Team& team_;
  int row_warp_;
  int depth_warp_;
  int first_step_;
  int end_step_;
  float sums_[kRows / 16][kPacks][4];
};

}  // namespace caffeine::ops::tiles
