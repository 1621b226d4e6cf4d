#pragma once

#include "caffeine/types.hpp"
#include "core/portable.hpp"

namespace caffeine::ops {

// Where each weight, numbered in Caffe's order [filter][channel][row][column], lies in a working
// copy or a gradient. The default leaves the order as it is.
class Packing {
 public:
  Packing() = default;
  // [filter][row][column][channel], with `lanes` channels stored. A block above 1 folds that many
  // rows and columns into the channels, as SpaceToDepth does.
  static Packing channels_last(const Shape& weights, int64_t lanes, int block = 1);
  // As that, with `merged` neighbouring groups as one whose filters are 0 outside their own group.
  static Packing merged_groups(const Shape& weights, int64_t groups, int64_t merged);
  // For a matrix: [column][row], with `lanes` rows stored.
  static Packing transposed(const Shape& weights, int64_t lanes);

  CAFFEINE_HD bool in_order() const { return filter_stride_ == 0; }
  CAFFEINE_HD int64_t operator()(int64_t index) const {
    if (in_order()) return index;
    const auto [plane, tap] = taps_.divide(static_cast<int>(index));
    const auto [filter, channel] = channels_.divide(plane);
    const auto [row, column] = columns_.divide(tap);
    const auto [outer_row, inner_row] = block_.divide(row);
    const auto [outer_column, inner_column] = block_.divide(column);
    const int group = merged_.divide(group_filters_.divide(filter).quotient).remainder;
    const int lane =
        (inner_row * block_.value() + inner_column + group) * channels_.value() + channel;
    return int64_t{filter} * filter_stride_ + outer_row * row_stride_ + outer_column * lanes_ +
           int64_t{lane} * channel_stride_;
  }
  friend bool operator==(const Packing&, const Packing&) = default;

 private:
  Divisor taps_;
  Divisor channels_;
  Divisor columns_;
  Divisor block_;
  Divisor group_filters_;
  Divisor merged_;
  int filter_stride_ = 0;
  int row_stride_ = 0;
  int lanes_ = 0;
  int channel_stride_ = 1;
};

}  // namespace caffeine::ops
