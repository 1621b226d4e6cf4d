#include "ops/kernels/pool.hpp"

#include <cmath>

#include "core/random.hpp"
#include "ops/kernels/backend.hpp"
#include "ops/kernels/choice.hpp"
#include "ops/kernels/pool_grid.hpp"
#include "ops/state.hpp"

namespace caffeine::ops {
namespace {

template <int kMost>
using Bound = std::integral_constant<int, kMost>;

template <class F, int kMost, bool kChooses, bool kFlips = false>
void max_pool(F form, Backend on, const MaxPool& k) {
  const Grid grid(k.rows, k.cols);
  const auto x = F::in(k.x);
  const auto y = F::out(k.y);
  const auto positions = F::out(k.positions);
  const Choices<F::lanes> choices(k.choices, k.choices.mutable_data());
  const bool relu = k.relu;
  const auto directions = F::per_channel(k.directions);
  sweep(form, on, k.y, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    const SignFlip<typename F::Type, F::lanes, kFlips> flip(directions.load(c));
    for (const int pixel : pixels) {
      const Place out = grid.output(pixel);
      const Window::Span down = grid.rows.inputs_of(out.h);
      const Window::Span across = grid.cols.inputs_of(out.w);
      const bool none = relu || down.begin >= down.end || across.begin >= across.end;
      Best<typename F::Type, F::lanes> best(none ? 0 : -INFINITY,
                                            none ? -1 : grid.cell(out, down.begin, across.begin));
      grid.for_inputs<kMost>(
          out, [&](int input) { return x.pack(input, c); },
          [&](int cell, const auto& pack) { best.offer(flip(pack), cell); });
      store_pack(y.at(pixel, c), flip(best.values()));
      if (kChooses && choices) store_pack(choices.at(pixel, c), best.cells());
      if (F::lanes == 1 && positions) {
        const int cell = best.cells().values[0];
        const int h = grid.rows.origin(out.h) + cell / grid.cols.kernel;
        const int w = grid.cols.origin(out.w) + cell % grid.cols.kernel;
        positions.store(pixel, c, F::Values::all(cell < 0 ? -1 : h * grid.cols.extent + w));
      }
    }
  });
}

// Tracking the chosen cells is two thirds of the arithmetic, and inference needs none.
template <class F, int kMost>
void pool(F form, Backend on, const MaxPool& k, Bound<kMost> /*bound*/) {
  if (k.directions) return max_pool<F, kMost, true, true>(form, on, k);
  k.choices ? max_pool<F, kMost, true>(form, on, k)
            : max_pool<F, kMost, F::lanes == 1>(form, on, k);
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
    if (most == 1) return pool(form, on, k, Bound<1>{});
    if (most == 2) return pool(form, on, k, Bound<2>{});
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
CAFFEINE_LAUNCH(AveragePool, with_form, x)
CAFFEINE_LAUNCH(AveragePoolBackward, with_form, dy)
CAFFEINE_LAUNCH(StochasticPool, with_planar_form, x)
CAFFEINE_LAUNCH(ExpectedPoolBackward, with_planar_form, x)

}  // namespace caffeine::ops
