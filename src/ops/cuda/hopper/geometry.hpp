#pragma once

#include <vector>

#include "ops/conv/task.hpp"
#include "ops/cuda/hopper/arguments.hpp"

namespace caffeine::ops::hopper {

// Along one axis, result i of a phase reads the source at
// origin + offset + i * stride + tap * taps.step.
struct Axis {
  int extent;  // of the source
  int count;   // of the results
  int origin;
  int stride;
  Taps taps;
  std::vector<Phase> phases{Phase{}};
  int result_step = 1;
  int parts = 1;  // the result, and the pixels after it that no tap reaches
};

// A convolution whose results are some of the pixels of a tensor.
struct Sweep {
  int items;
  Axis h, w;
  // With a halo, a line has spare places at its end, so that each tap along it reads what the first
  // tap reads some places on: one load then serves them all.
  bool halo = false;
  // A line stands for two rows of results, and has an even length.
  bool pooled = false;

  int taps() const { return h.taps.count * w.taps.count; }
  int phases() const { return static_cast<int>(h.phases.size() * w.phases.size()); }
  bool can_have_halo() const { return w.taps.count > 1 && w.stride == 1; }
  int shifts() const { return halo ? w.taps.count : 1; }
  int overhang() const { return (shifts() - 1) * w.taps.step; }
  int line() const;
  int64_t places() const { return int64_t{items} * h.count * line(); }
  bool flat() const;
  // The corners of the box in which the places lie, from the source's corners; w first.
  std::array<int, 2> lower_corner() const { return {w.origin, h.origin}; }
  std::array<int, 2> upper_corner() const;
  // Whether the copy engine's fields are wide enough.
  bool in_range() const;
};

// How y reads x; in pairs of rows if the sink pools.
Sweep forward_sweep(const ConvTask& task);
// How x's gradient reads y's: one sweep for the remainders of the strides that have the same
// numbers of taps, perhaps none. With `spread`, a single sweep does if only the first remainder has
// taps.
std::vector<Sweep> data_sweeps(const ConvTask& task, bool spread);
// Reads y at the places of a forward sweep.
Sweep results_of(const Sweep& sweep);

}  // namespace caffeine::ops::hopper
