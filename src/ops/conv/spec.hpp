#pragma once

#include "ops/conv/task.hpp"

// Tasks written down by their sizes, for tests and benchmarks.
namespace caffeine::ops {

// A size along the height and the width.
struct Sides {
  int height;
  int width;

  constexpr Sides(int both) : height(both), width(both) {}
  constexpr Sides(int height, int width) : height(height), width(width) {}
};

// {items, channels, image, filters, kernel, stride, pad}, with channels and filters as padded.
struct ConvSizes {
  int items;
  int channels;
  Sides image;
  int filters;
  Sides kernel = 1;
  Sides stride = 1;
  Sides pad = 0;
  int groups = 1;
  Sides dilation = 1;
  int real_channels = 0;  // 0 for all
};

// What a task has besides its operands.
enum ConvExtra : unsigned {
  kBias = 1U << 0,
  kAddend = 1U << 1,
  kInPlace = 1U << 2,  // the addend is the result
  kRelu = 1U << 3,
  kGate = 1U << 4,
  kMask = 1U << 5,
  kOptionalMask = 1U << 6,
  kSums = 1U << 7,
  kPartner = 1U << 8,
  kMoments = 1U << 9,
  kSliced = 1U << 10,  // each activation is a channel slice, with a pitch of its own
  kSigns = 1U << 11,
  kWideWeights = 1U << 12,  // w is f32
};

// Its tensors have no memory yet. `extras` is a set of ConvExtra.
ConvTask make_task(const Target& target, ConvPass pass, const ConvSizes& sizes, unsigned extras);

// "n64_c8r1_28x28_k24_5x5_s1x1_p0x0", less what has its default.
std::string name_of(const ConvSizes& sizes);
const char* name_of(ConvPass pass);
std::string name_of_extras(unsigned extras);  // "+bias+relu"

}  // namespace caffeine::ops
