#pragma once

#include "runtime/program.hpp"

namespace caffeine::ops::tiles {

// Room for several blocks' shares of a weight gradient, in f32: [part][tap][channel][filter].
// Only the first `channels` of each tap are there, and will be written to w.
Tensor make_partials(const Program& program, int parts, const Tensor& w, int64_t channels);
// Adds the step that sums them into w, in a fixed order.
void add_up_partials(Program& program, const Tensor& partials, const Tensor& w);

}  // namespace caffeine::ops::tiles
