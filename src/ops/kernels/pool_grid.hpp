#pragma once

#include "ops/window.hpp"

namespace caffeine::ops {

struct Place {
  int item;
  int h;
  int w;
};

// Walks between a pooling's input and output pixels. A kMost above 0 bounds the cells met along
// each axis, so that a GPU can unroll the walk and load them all at once.
struct Grid {
  Window rows;
  Window cols;
  Divisor in_area, in_width, out_area, out_width;

  Grid(const Window& rows, const Window& cols)
      : rows(rows),
        cols(cols),
        in_area(int64_t{rows.extent} * cols.extent),
        in_width(cols.extent),
        out_area(int64_t{rows.outputs} * cols.outputs),
        out_width(cols.outputs) {}

  CAFFEINE_HD static Place place(int pixel, const Divisor& area, const Divisor& width) {
    const auto [item, position] = area.divide(pixel);
    const auto [h, w] = width.divide(position);
    return {item, h, w};
  }
  CAFFEINE_HD Place output(int pixel) const { return place(pixel, out_area, out_width); }
  CAFFEINE_HD int cell(const Place& out, int h, int w) const {
    return (h - rows.origin(out.h)) * cols.kernel + w - cols.origin(out.w);
  }
  CAFFEINE_HD int counted(const Place& out) const {
    return rows.counted(out.h) * cols.counted(out.w);
  }

  template <int kMost, class Fetch, class Use>
  CAFFEINE_HD static void walk(Window::Span down, Window::Span across, Fetch fetch, Use use) {
    if constexpr (kMost == 0) {
      for (int h = down.begin; h < down.end; ++h) {
        CAFFEINE_UNROLL(4)
        for (int w = across.begin; w < across.end; ++w) use(h, w, fetch(h, w));
      }
    } else {
      if (down.begin >= down.end || across.begin >= across.end) return;
      // Cells beyond the span load its last one again: a load behind a branch would wait its turn.
      decltype(fetch(0, 0)) loaded[kMost * kMost];
      CAFFEINE_UNROLL(9)
      for (int i = 0; i < kMost * kMost; ++i) {
        loaded[i] = fetch(std::min(down.begin + i / kMost, down.end - 1),
                          std::min(across.begin + i % kMost, across.end - 1));
      }
      CAFFEINE_UNROLL(9)
      for (int i = 0; i < kMost * kMost; ++i) {
        const int h = down.begin + i / kMost;
        const int w = across.begin + i % kMost;
        if (h < down.end && w < across.end) use(h, w, loaded[i]);
      }
    }
  }

  // use(cell, fetch(input pixel)) for each cell of an output's window.
  template <int kMost, class Fetch, class Use>
  CAFFEINE_HD void for_inputs(const Place& out, Fetch fetch, Use use) const {
    walk<kMost>(
        rows.inputs_of(out.h), cols.inputs_of(out.w),
        [&](int h, int w) { return fetch((out.item * rows.extent + h) * cols.extent + w); },
        [&](int h, int w, const auto& loaded) { use(cell(out, h, w), loaded); });
  }

  // use(output, the input's cell in its window, fetch(output pixel)) for each window over an input.
  template <int kMost, class Fetch, class Use>
  CAFFEINE_HD void for_outputs(int pixel, Fetch fetch, Use use) const {
    const Place in = place(pixel, in_area, in_width);
    walk<kMost>(
        rows.outputs_of(in.h), cols.outputs_of(in.w),
        [&](int h, int w) { return fetch((in.item * rows.outputs + h) * cols.outputs + w); },
        [&](int h, int w, const auto& loaded) {
          const Place out{in.item, h, w};
          use(out, cell(out, in.h, in.w), loaded);
        });
  }
};

}  // namespace caffeine::ops
