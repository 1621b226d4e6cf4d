#include "ops/kernels/combine.hpp"

#include <cmath>

#include "core/random.hpp"
#include "ops/kernels/backend.hpp"
#include "ops/state.hpp"

namespace caffeine::ops {
namespace {

template <class F>
void run(F form, Backend on, const Combine& k) {
  using R = typename F::R;
  using Kind = Combine::Kind;
  const auto first = F::in(k.a);
  const auto second = F::in(k.b);
  const auto third = F::in(k.third);
  const SinkView sink(form, k.to);
  const Kind kind = k.kind;
  const R a_weight = k.a_weight;
  const R b_weight = k.b_weight;
  sweep(form, on, k.to, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    return sink.fill(c, pixels, [&](int pixel) {
      const auto a = first.load(pixel, c);
      const auto b = second.load(pixel, c);
      if (kind == Kind::weighted_sum) return a * a_weight + b * b_weight;
      if (kind == Kind::product) return a * b;
      if (kind == Kind::maximum)
        return map([](R p, R q) { return p > q || std::isnan(p) ? p : q; }, a, b);
      const bool tie_wins = kind == Kind::third_if_not_less;
      return map([&](R p, R q, R v) { return p > q || (tie_wins && p == q) ? v : 0; }, a, b,
                 third.load(pixel, c));
    });
  });
}

template <class F>
void run(F form, Backend on, const Drop& k) {
  using R = typename F::R;
  const auto from = F::in(k.from);
  const SinkView sink(form, k.to);
  const auto* random = k.random.data<RandomState>();
  const int layer = k.layer;
  const float ratio = k.ratio;
  const R scale = 1 / (1 - R{ratio});
  sweep(form, on, k.to, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    const uint64_t key = derive_seed(random->seed, layer);
    const uint64_t pass = random->passes;
    return sink.fill(c, pixels, [&](int pixel) {
      const Divisor::Result item = from.positions.divide(pixel);
      // One draw serves four neighbouring channels of a position.
      const int64_t quads = ceil_div(from.channels, 4);
      auto values = from.load(pixel, c);
      for (int first = 0; first < F::lanes; first += 4) {
        const int64_t quad = item.quotient * quads + (c + first) / 4;
        const auto bits = philox(key, pass, quad * from.positions.value() + item.remainder);
        for (int i = first; i < first + 4 && i < F::lanes; ++i) {
          values[i] *= unit_interval(bits[F::lanes > 1 ? i % 4 : c % 4]) < ratio ? 0 : scale;
        }
      }
      return values;
    });
  });
}

}  // namespace

CAFFEINE_LAUNCH(Combine, with_form, a)
CAFFEINE_LAUNCH(Drop, with_form, from)

}  // namespace caffeine::ops
