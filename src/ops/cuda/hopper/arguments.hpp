#pragma once

#include <cuda.h>

#include <array>

#include "caffeine/types.hpp"
#include "core/portable.hpp"
#include "core/stream.hpp"

// What the host tells Hopper's kernels.
namespace caffeine::ops::hopper {

// The result channels of one warpgroup.
inline constexpr int kBlockChannels = 64;
// The bytes of each row that one tensor-core instruction sums over.
inline constexpr int kSliceBytes = 32;
inline constexpr int kWidestRow = 128;
inline constexpr int kTileAlignment = 1024;
inline constexpr int kSharedBytes = 227 << 10;

// A queue of tiles in shared memory. Each stage has two barriers, "full" and "empty".
struct RingLayout {
  static constexpr int kBarrierBytes = 16;

  int offset = 0;
  int stage_bytes = 0;
  int stages = 0;
  int barriers = 0;  // their offset
};

// A tensor read in runs of consecutive places. Places lie in lines, so many lines to an item, and
// each stands for the pixel that the first tap reads there; pixels outside the tensor are zero.
struct Gather {
  CUtensorMap map;
  bool flat;  // the places are the tensor's pixels, and the map is one of boxes
  Divisor line;
  Divisor lines;
  int origin_w, origin_h;
  int stride_w, stride_h;
};

// Along one axis, each tap reads `step` pixels after the one before, and weights `next` taps after.
struct Taps {
  int count;
  int step;
  int next;
};

// Along one axis, the results of a strided data pass that have the same remainder.
struct Phase {
  int offset;  // of the pixels that it reads
  int first_tap;
  int first_result;
};

struct Phases {
  static constexpr int kMost = 8;

  Divisor count;
  Phase each[kMost];
};

// A tensor shaped like the result.
struct Plane {
  char* address;
  int pitch;  // in bytes; 0 for none
};

// Along one axis, place i is the pixel first_result + i * step, if that is below the extent.
struct Spacing {
  int step;
  int extent;
};

struct SinkArgs {
  Plane result;
  Plane addend;
  Plane other;  // the gate or the partner
  Plane mask;
  Plane signs;
  Plane choices;
  int pooled_width;       // if the sink pools, in which case `result` is the pooled tensor
  const void* bias;       // added before the first rounding
  const void* late_bias;  // added with the addend, so that the result is rounded only once more
  const float* center;
  float* sums;  // or the moments
  int sums_pitch;
  bool relu;
  bool gated;
  bool partnered;
  bool moments;
  Spacing w, h;
  // A result may also stand for the pixels right of and below it that no tap reaches: a tile then
  // has several parts, all but the first of which are zero before the sink.
  int parts;
  Divisor parts_across;
};

// The forward and data passes: result[channel][place] = weights[channel][sum] * source[place][sum].
struct ConvArgs {
  Gather source;
  CUtensorMap weights;
  SinkArgs sink;
  Taps taps_w, taps_h;
  Phases phases_w, phases_h;
  int shifts;      // the taps along a line that one load of the source serves: 1 or all
  int stage_taps;  // and that one stage of weights holds: 1 or `shifts`
  int loads;       // of the source, for a tile

  int places;
  int tile_places;
  int tiles;
  int blocks;  // in a tile: one for each of the two warpgroups, or one, and they alternate
  // For pooling, two: a line of places is then computed for both rows of its windows, one by each
  // warpgroup.
  int rows;
  int group_inputs, group_outputs;

  int row_bytes;       // of a chunk of the input channels
  int splits_log2;     // of the blocks of a cluster, which each sum some chunks of one tile
  int chunks;          // of a block
  int last_slices;     // in the last chunk
  int source_bytes;    // of one load
  int weights_bytes;   // of one stage
  bool transposed;     // the rows of the weights run across the sum
  bool early_weights;  // they may be read before the kernel before this one has ended
  bool resident;       // the ring holds all the weights of the block's channels
  // Alternating warpgroups that use the same stages must take turns, or one could be a lap ahead.
  bool take_turns;

  RingLayout source_ring, weights_ring, staging[2];
  RingLayout inbox;  // for the sums of the cluster's other blocks
};

inline constexpr std::array kTilePlaces{64, 96, 128, 160, 192, 208, 224};

inline constexpr int kMostSplitPlaces = 96;

// Whether the current GPU can run this build's kernels.
bool kernels_available();
// The sharers are the blocks that have the same channels.
void launch_conv(const Stream& stream, DType type, const ConvArgs& args, int groups, int sharers);

// The weights pass: partials[split][output][column] = y[output][place] * x[column][place]. A panel
// is the columns of one chunk of x's channels at one tap: panel p is tap p % taps of chunk p /
// taps. A strip is the columns of one warpgroup.
struct WeightsArgs {
  Gather x, y;
  float* partials;
  Taps taps_w, taps_h;
  int taps;
  int shifts;  // the panels that one load of x serves

  int group_inputs, group_outputs;
  int64_t weight_count;
  int chunk_channels, row_bytes;
  int panels;  // of a group
  int tile_outputs, tile_panels;
  int strips, strip_columns;  // in a tile
  int column_tiles, group_tiles;

  int stage_places;
  int steps;                    // stages over all places
  int box_places, box_outputs;  // of one load of y
  int y_bytes;                  // of a stage
  int x_bytes;                  // of one load
  int x_tile_bytes;             // the room for it
  RingLayout ring;
  RingLayout turned;  // in tf32, the same stages once their y is transposed
};

// In 16 bits, a warpgroup has a strip of one of these widths for one block of outputs.
inline constexpr std::array kStripColumns{32, 48, 64, 80, 96, 128, 160, 192};

// Registers limit how many warpgroups hold a strip of this width.
CAFFEINE_HD constexpr int most_warpgroups(int columns) { return columns <= 128 ? 4 : 3; }

void launch_weights(const Stream& stream, DType type, const WeightsArgs& args, int tiles,
                    int splits);

// In tf32, it has a strip for all the tile's outputs.
struct Tf32Strip {
  int columns;
  int outputs;
};

inline constexpr std::array<Tf32Strip, 9> kTf32Strips{{{64, 32},
                                                       {192, 32},
                                                       {64, 64},
                                                       {128, 64},
                                                       {192, 64},
                                                       {64, 96},
                                                       {128, 96},
                                                       {64, 128},
                                                       {64, 192}}};
inline constexpr int kMostTf32Strips = 3;
inline constexpr int kTf32Box = kWidestRow / sizeof(float);  // the side of a box of y

void launch_tf32_weights(const Stream& stream, const WeightsArgs& args, int tiles, int splits);

// Adds up the splits' partial sums.
void launch_total(const Stream& stream, DType type, const float* partials, int splits,
                  int64_t count, void* result);
// [groups][outputs][taps][inputs] to [groups][inputs][taps][outputs].
void launch_transpose(const Stream& stream, const float* from, float* to, int groups, int outputs,
                      int taps, int inputs);

}  // namespace caffeine::ops::hopper
