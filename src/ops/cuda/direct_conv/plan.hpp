#pragma once

#include <vector>

#include "ops/conv/task.hpp"
#include "ops/cuda/tiles/layout.hpp"

// Convolution of stride 1, straight from shared memory. Images are cut into tiles, and a block
// stages the patch of the source that a tile's windows cover; no window is ever copied out.
//
// The forward and data passes multiply pixels by filters, which stay in shared memory from tile to
// tile. The weights pass multiplies the elements of a window by filters and sums over pixels.
namespace caffeine::ops::direct_conv {

inline constexpr tiles::TileShape kTallTile{64, 32};  // has registers only for kActivationSink
inline constexpr tiles::TileShape kSquareTile{32, 32};
inline constexpr tiles::TileShape kNarrowTile{32, 16};  // not in the weights pass
// An x with no more real channels is staged without the others. In 16 bits, a pixel's chunk then
// also holds its right neighbour, and windows are widened by zeros to an even number of taps.
inline constexpr int kThinChannels = 4;
inline constexpr int kMostWarps = 16;
inline constexpr int kPatchBuffers = 2;
inline constexpr int kWeightsBuffers = 3;

// Of the images that have a window for each pixel: those of x in the data pass, else those of y.
struct Tiling {
  int image_height;
  int image_width;
  int height;
  Divisor width;
  Divisor across;
  Divisor down;
  int count;

  CAFFEINE_HD int pixels() const { return height * width.value(); }
};

// Rows of pixels of chunks, as they lie in shared memory.
struct Box {
  int rows;
  Divisor row_chunks;
  Divisor pixel_chunks;
  int row_bytes;
  int pixel_bytes;
};

// What a tile reads of the other images.
struct Patch {
  Box box;
  int image_height;
  int image_width;
  int top;  // how far it starts before the tile
  int left;

  int bytes() const { return box.rows * box.row_bytes; }
};

// The elements of a window, [tap][channel], and their offsets in bytes from its corner in a patch.
struct Window {
  int elements;
  Divisor channels;
  Divisor width;
  Divisor row_elements;
  int filter_height;
  int filter_width;
  int filter_channels;  // more than `channels` if thin
  int first_tap;
  int row_step;
  int column_step;

  CAFFEINE_HD bool thin() const { return channels.value() == kThinChannels; }
};

struct Plan {
  tiles::Team team;
  Tiling tiling;
  Patch patch;
  Window window;
  int columns;         // the channels of the result, or the filters in the weights pass
  int steps;           // of the product for one tile
  tiles::Panel panel;  // the filters, or a tile of y in the weights pass
  Box panel_box;       // how it is copied: as [filter][tap], or as [row][column]
  int row_blocks;      // 1 but in the weights pass
  Divisor column_blocks;
  Divisor workers;  // the blocks that share out the tiles, for each of those

  // Places in shared memory. The table of offsets for the product's depth comes first.
  int panel_place;
  int patch_place;
  int buffer_bytes;  // from one patch to the next, and from panel to panel in the weights pass
  int scratch_place;
  int shared_bytes;
};

struct EstimatedPlan {
  Plan plan;
  double cycles;
};

// The most promising plan for each team that fits the GPU.
std::vector<EstimatedPlan> make_plans(const ConvTask& task, const GpuProperties& gpu);

void launch_convolution(const Stream& stream, const ConvTask& task, const Plan& plan,
                        bool early_weights);
// Writes one part of the partials for each worker.
void launch_weights(const Stream& stream, const ConvTask& task, const Plan& plan,
                    const Tensor& partials);

}  // namespace caffeine::ops::direct_conv
