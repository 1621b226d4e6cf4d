#include "ops/packing.hpp"

#include "core/require.hpp"

namespace caffeine::ops {
namespace {

void require_indexable(const Shape& weights) {
  require(element_count(weights) <= INT32_MAX / 8,
          "weights of shape {} are too many to reorder; the limit is 2^28", to_string(weights));
}

}  // namespace

Packing Packing::channels_last(const Shape& weights, int64_t lanes, int block) {
  const int64_t rows = weights.size() > 2 ? weights[2] : 1;
  const int64_t columns = weights.size() > 3 ? weights[3] : 1;
  Packing packing;
  if (block == 1 && lanes == weights[1] && (rows * columns == 1 || lanes == 1)) return packing;
  require_indexable(weights);
  packing.taps_ = Divisor(rows * columns);
  packing.channels_ = Divisor(weights[1]);
  packing.columns_ = Divisor(columns);
  packing.block_ = Divisor(block);
  packing.lanes_ = static_cast<int>(lanes);
  packing.row_stride_ = static_cast<int>(ceil_div(columns, block) * lanes);
  packing.filter_stride_ = static_cast<int>(ceil_div(rows, block)) * packing.row_stride_;
  return packing;
}

Packing Packing::merged_groups(const Shape& weights, int64_t groups, int64_t merged) {
  Packing packing = channels_last(weights, weights[1] * merged);
  packing.group_filters_ = Divisor(weights[0] / groups);
  packing.merged_ = Divisor(merged);
  return packing;
}

Packing Packing::transposed(const Shape& weights, int64_t lanes) {
  require_indexable(weights);
  Packing packing;
  packing.channels_ = Divisor(weights[1]);
  packing.filter_stride_ = 1;
  packing.channel_stride_ = static_cast<int>(lanes);
  return packing;
}

}  // namespace caffeine::ops
