#include "ops/kernels/activation.hpp"

#include "ops/kernels/backend.hpp"

namespace caffeine::ops {
namespace {

template <class F, class Function>
void activate(F form, Backend on, const Activate& k, Function function) {
  const auto x = F::in(k.x);
  const auto y = F::out(k.y);
  sweep(form, on, k.y, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    for (const int pixel : pixels) {
      y.store(pixel, c, map([&](auto v) { return function.value(v); }, x.load(pixel, c)));
    }
  });
}

template <class F, class Function>
void activate(F form, Backend on, const ActivateBackward& k, Function function) {
  const auto saved = F::in(k.saved);
  const auto dy = F::in(k.dy);
  const SinkView dx(form, k.dx);
  sweep(form, on, k.dx, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    return dx.fill(c, pixels, [&](int pixel) {
      return map([&](auto g, auto v) { return g * function.derivative(v); }, dy.load(pixel, c),
                 saved.load(pixel, c));
    });
  });
}

template <class F, class Kernel>
void run(F form, Backend on, const Kernel& k) {
  std::visit([&](auto function) { activate(form, on, k, function); }, k.function);
}

template <class R, int V>
CAFFEINE_HD Vec<R, V> load_slopes(const PerChannel<R, V>& slopes, int c) {
  return slopes.count == 1 ? Vec<R, V>::all(*slopes.base) : slopes.load(c);
}

// `values` where x is positive, and `values` times the slope elsewhere.
template <class Values>
CAFFEINE_HD Values leak(const Values& values, const Values& x, const Values& slopes) {
  return map([](auto v, auto sign, auto slope) { return sign > 0 ? v : v * slope; }, values, x,
             slopes);
}

template <class F>
void run(F form, Backend on, const Prelu& k) {
  const auto x = F::in(k.x);
  const auto addend = F::in(k.addend);
  const auto y = F::out(k.y);
  const auto all_slopes = F::per_channel(k.slopes);
  sweep(form, on, k.y, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    const auto slopes = load_slopes(all_slopes, c);
    pipeline(
        pixels, [&](int pixel) { return fetch_pair(x, addend, pixel, c); },
        [&](int pixel, const auto& loaded) {
          const auto values = widen(loaded[0]);
          y.store(pixel, c, leak(values, values, slopes) + widen(loaded[1]));
        });
  });
}

template <bool kFullSink, class F>
void prelu_backward(F form, Backend on, const PreluBackward& k) {
  using Values = typename F::Values;
  const auto x = F::in(k.x);
  const auto dy = F::in(k.dy);
  const auto all_slopes = F::per_channel(k.slopes);
  const SinkView<typename F::Type, F::lanes, kFullSink> dx(form, k.dx);
  auto totals = Totals<typename F::R, 3>::of(k.dx.sums);
  totals.set(2, k.slope_sums, 0);
  sweep<F::lanes>(on, Extent::of(k.x), totals, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    const Values slopes = load_slopes(all_slopes, c);
    const Values middle = dx.start(c, pixels.leads);
    std::array<Values, 2> sums{};
    Values slope_sums{};
    pipeline(
        pixels, [&](int pixel) { return fetch_pair(dy, x, pixel, c); },
        [&](int pixel, const auto& loaded) {
          const Values g = widen(loaded[0]);
          const Values v = widen(loaded[1]);
          slope_sums = slope_sums + g * (v - rectify(v));
          dx.put(pixel, c, leak(g, v, slopes), dx.fetch(pixel, c), middle, sums);
        });
    return std::array<Values, 3>{sums[0], sums[1], slope_sums};
  });
}

template <class F>
void run(F form, Backend on, const PreluBackward& k) {
  k.dx.only_sums() ? prelu_backward<false>(form, on, k) : prelu_backward<true>(form, on, k);
}

}  // namespace

CAFFEINE_LAUNCH(Activate, with_form, x)
CAFFEINE_LAUNCH(ActivateBackward, with_form, dy)
CAFFEINE_LAUNCH(Prelu, with_form, x)
CAFFEINE_LAUNCH(PreluBackward, with_form, x)

}  // namespace caffeine::ops
