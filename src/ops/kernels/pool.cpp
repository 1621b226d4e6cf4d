#include "ops/kernels/pool.hpp"

#include <cmath>

#include "core/random.hpp"
#include "ops/kernels/backend.hpp"
#include "ops/kernels/choice.hpp"
#include "ops/state.hpp"

namespace caffeine::ops {
namespace {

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
      const auto for_cells = [&](auto action) {
        CAFFEINE_UNROLL(9)
        for (int i = 0; i < kMost * kMost; ++i) {
          const int h = down.begin + i / kMost;
          const int w = across.begin + i % kMost;
          if (h < down.end && w < across.end) action(i, h, w);
        }
      };
      decltype(fetch(0, 0)) loaded[kMost * kMost];
      for_cells([&](int i, int h, int w) { loaded[i] = fetch(h, w); });
      for_cells([&](int i, int h, int w) { use(h, w, loaded[i]); });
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

template <int kMost>
using Bound = std::integral_constant<int, kMost>;

template <class F, int kMost>
void pool(F form, Backend on, const MaxPool& k, Bound<kMost> /*bound*/) {
  const Grid grid(k.rows, k.cols);
  const auto x = F::in(k.x);
  const auto y = F::out(k.y);
  const auto positions = F::out(k.positions);
  const Choices<F::lanes> choices(k.choices, k.choices.mutable_data());
  const bool relu = k.relu;
  sweep(form, on, k.y, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    for (const int pixel : pixels) {
      const Place out = grid.output(pixel);
      const Window::Span down = grid.rows.inputs_of(out.h);
      const Window::Span across = grid.cols.inputs_of(out.w);
      const bool none = relu || down.begin >= down.end || across.begin >= across.end;
      Best<typename F::Type, F::lanes> best(none ? 0 : -INFINITY,
                                            none ? -1 : grid.cell(out, down.begin, across.begin));
      grid.for_inputs<kMost>(
          out, [&](int input) { return x.pack(input, c); },
          [&](int cell, const auto& pack) { best.offer(pack, cell); });
      store_pack(y.at(pixel, c), best.values());
      if (choices) store_pack(choices.at(pixel, c), best.cells());
      if (F::lanes == 1 && positions) {
        const int cell = best.cells().values[0];
        const int h = grid.rows.origin(out.h) + cell / grid.cols.kernel;
        const int w = grid.cols.origin(out.w) + cell % grid.cols.kernel;
        positions.store(pixel, c, F::Values::all(cell < 0 ? -1 : h * grid.cols.extent + w));
      }
    }
  });
}

template <class F, int kMost>
void pool(F form, Backend on, const Unpool& k, Bound<kMost> /*bound*/) {
  const Grid grid(k.rows, k.cols);
  const auto dy = F::in(k.dy);
  const Choices<F::lanes> choices(k.choices, k.choices.data());
  const SinkView dx(form, k.dx);
  sweep(form, on, k.dx, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    return dx.fill(c, pixels, [&](int pixel) {
      auto sum = F::Values::all(0);
      grid.for_outputs<kMost>(
          pixel,
          [&](int output) {
            return Chosen<typename F::Type, F::lanes>{dy.pack(output, c),
                                                      load_pack<F::lanes>(choices.at(output, c))};
          },
          [&](const Place& /*out*/, int cell, const auto& chosen) { sum = sum + chosen.of(cell); });
      return sum;
    });
  });
}

template <class F, int kMost>
void pool(F form, Backend on, const AveragePool& k, Bound<kMost> /*bound*/) {
  const Grid grid(k.rows, k.cols);
  const auto x = F::in(k.x);
  const auto y = F::out(k.y);
  sweep(form, on, k.y, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    for (const int pixel : pixels) {
      const Place out = grid.output(pixel);
      auto sum = F::Values::all(0);
      grid.for_inputs<kMost>(
          out, [&](int input) { return x.pack(input, c); },
          [&](int /*cell*/, const auto& pack) { sum = sum + widen(pack); });
      y.store(pixel, c, sum * (typename F::R{1} / grid.counted(out)));
    }
  });
}

template <class F, int kMost>
void pool(F form, Backend on, const AveragePoolBackward& k, Bound<kMost> /*bound*/) {
  const Grid grid(k.rows, k.cols);
  const auto dy = F::in(k.dy);
  const SinkView dx(form, k.dx);
  sweep(form, on, k.dx, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    return dx.fill(c, pixels, [&](int pixel) {
      auto sum = F::Values::all(0);
      grid.for_outputs<kMost>(
          pixel, [&](int output) { return dy.pack(output, c); },
          [&](const Place& out, int /*cell*/, const auto& pack) {
            sum = sum + widen(pack) * (typename F::R{1} / grid.counted(out));
          });
      return sum;
    });
  });
}

template <class F, class Kernel>
void run(F form, Backend on, const Kernel& k) {
  if constexpr (std::is_same_v<Backend, OnGpu> && F::lanes > 1) {
    constexpr bool kForward =
        std::is_same_v<Kernel, MaxPool> || std::is_same_v<Kernel, AveragePool>;
    const auto met = [](const Window& axis) {
      return kForward ? axis.kernel
                      : ceil_div(std::min(axis.kernel, axis.outputs * axis.stride.value()),
                                 axis.stride.value());
    };
    const int64_t most = std::max(met(k.rows), met(k.cols));
    if (most <= 2) return pool(form, on, k, Bound<2>{});
    if (most == 3) return pool(form, on, k, Bound<3>{});
  }
  pool(form, on, k, Bound<0>{});
}

template <class F>
void run(F form, Backend on, const StochasticPool& k) {
  using R = typename F::R;
  const Grid grid(k.rows, k.cols);
  const auto x = F::in(k.x);
  const auto y = F::out(k.y);
  const auto weights = F::out(k.weights);
  const Choices<1> choices(k.choices, k.choices.mutable_data());
  const auto* random = k.random.data<RandomState>();
  const int layer = k.layer;
  sweep(form, on, k.y, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    const auto fetch = [&](int input) { return *x.at(input, c); };
    for (const int pixel : pixels) {
      const Place out = grid.output(pixel);
      R total = 0;
      R squares = 0;
      grid.for_inputs<0>(out, fetch, [&](int /*cell*/, R value) {
        const R weight = value < 0 ? 0 : value;
        total += weight;
        squares += weight * weight;
      });
      R result = total == 0 ? 0 : squares / total;
      if (random == nullptr) {
        *weights.at(pixel, c) = total;
      } else {
        const uint64_t key = derive_seed(random->seed, layer);
        R left = total * unit_interval(philox(key, random->passes, y.at(pixel, c) - y.base)[0]);
        int chosen = -1;
        grid.for_inputs<0>(out, fetch, [&](int cell, R value) {
          if (!(value > 0 && left > 0)) return;
          left -= value;
          chosen = cell;
          result = value;
        });
        *choices.at(pixel, c) = chosen;
      }
      *y.at(pixel, c) = result;
    }
  });
}

template <class F>
void run(F form, Backend on, const ExpectedPoolBackward& k) {
  const Grid grid(k.rows, k.cols);
  const auto x = F::in(k.x);
  const auto y = F::in(k.y);
  const auto weights = F::in(k.weights);
  const auto dy = F::in(k.dy);
  const SinkView dx(form, k.dx);
  sweep(form, on, k.dx, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    return dx.fill(c, pixels, [&](int pixel) {
      const auto value = *x.at(pixel, c);
      auto sum = F::Values::all(0);
      if (value <= 0) return sum;
      grid.for_outputs<0>(
          pixel, [](int output) { return output; },
          [&](const Place& /*out*/, int /*cell*/, int output) {
            sum[0] += *dy.at(output, c) * (2 * value - *y.at(output, c)) / *weights.at(output, c);
          });
      return sum;
    });
  });
}

}  // namespace

CAFFEINE_LAUNCH(MaxPool, with_form, x)
CAFFEINE_LAUNCH(Unpool, with_form, dy)
CAFFEINE_LAUNCH(AveragePool, with_form, x)
CAFFEINE_LAUNCH(AveragePoolBackward, with_form, dy)
CAFFEINE_LAUNCH(StochasticPool, with_planar_form, x)
CAFFEINE_LAUNCH(ExpectedPoolBackward, with_planar_form, x)

}  // namespace caffeine::ops
