#pragma once

#include "core/portable.hpp"
#include "ops/conv/task.hpp"

// Depthwise 3x3 convolution of stride 1 or 2. A thread keeps the weights of 8 bytes of channels in
// registers, and slides down strips that are two pixels wide, loading each row once.
namespace caffeine::ops::depthwise {

inline constexpr int kSide = 3;
inline constexpr int kThreadBytes = 8;
inline constexpr int kStripWidth = 2;

// What a kernel's registers allow on one multiprocessor.
struct Blocks {
  int threads;
  int together;
};
inline constexpr Blocks kPlainBlocks{256, 2};

// Strips cut the images of x in the data pass, and those of y otherwise. The data pass of stride 2
// counts its rows in pairs.
struct Plan {
  int lanes;  // a block's threads along the channels
  int slots;  // the strips that it works on at once
  int channel_blocks;
  int workers;  // the blocks that share out the strips, for each of those
  int rows;     // of an image
  int strip_rows;
  Divisor across;
  Divisor down;
  int strips;
};

// In the data pass of stride 2, a pair starts where one tap alone reaches. Where the first does:
constexpr int first_pair_start(int64_t pad) { return pad % 2 == 0 ? -1 : 0; }

inline bool takes_window(const Shape& kernel, const Shape& stride, const Shape& dilation) {
  return kernel == Shape{kSide, kSide} && dilation == Shape{1, 1} &&
         (stride == Shape{1, 1} || stride == Shape{2, 2});
}

Plan make_plan(const ConvTask& task, const GpuProperties& gpu, Blocks blocks, int64_t most_rows);
// In the time of one row.
double estimate(const Plan& plan);
// Longer strips than these gain nothing.
inline constexpr int kMostStripRows = 128;

void launch_convolution(const Stream& stream, const ConvTask& task, const Plan& plan,
                        bool early_parameters);
// Writes one part of the partials for each worker.
void launch_weights(const Stream& stream, const ConvTask& task, const Plan& plan,
                    const Tensor& partials);

}  // namespace caffeine::ops::depthwise
