#include "ops/kernels/lrn.hpp"

#include <cmath>

#include "ops/kernels/backend.hpp"

namespace caffeine::ops {
namespace {

template <class R>
struct Formula {
  R k;
  R weight;
  R beta;

  explicit Formula(const LrnRule& rule) : k(rule.k), weight(rule.weight), beta(rule.beta) {}

  template <int V>
  CAFFEINE_HD Vec<R, V> base(const Vec<R, V>& squares) const {
    return squares * weight + k;
  }
  // base ^ -beta, or with `lower` base ^ (-beta - 1).
  template <int V>
  CAFFEINE_HD Vec<R, V> gain(const Vec<R, V>& bases, bool lower = false) const {
    const R exponent = lower ? -beta - 1 : -beta;
#ifdef __CUDA_ARCH__
    if (std::is_same_v<R, float>) return map([&](R b) -> R { return __powf(b, exponent); }, bases);
#else
    if (beta == R{0.75}) {
      return map([&](R b) { return 1 / (std::sqrt(b * std::sqrt(b)) * (lower ? b : 1)); }, bases);
    }
#endif
    return map([&](R b) { return std::pow(b, exponent); }, bases);
  }
  // `pull` sums dy * x * base ^ (-beta - 1) over the neighbours.
  template <int V>
  CAFFEINE_HD Vec<R, V> gradient(const Vec<R, V>& x, const Vec<R, V>& gained_dy,
                                 const Vec<R, V>& pull) const {
    return gained_dy - x * pull * (2 * weight * beta);
  }
};

// Any radius, across channels or within one; planar.
struct Neighbours {
  bool across_channels;
  int radius;
  int channels;
  int height;
  Divisor area;
  Divisor width;

  Neighbours(const LrnRule& rule, const Tensor& x)
      : across_channels(rule.across_channels),
        radius(rule.radius),
        channels(static_cast<int>(x.channels())),
        height(across_channels ? 1 : static_cast<int>(x.shape[2])),
        area(x.positions()),
        width(x.shape.back()) {}

  template <class Term>
  CAFFEINE_HD auto sum(int pixel, int c, Term term) const {
    decltype(term(0, 0)) total{};
    if (across_channels) {
      for (int j = std::max(c - radius, 0); j <= std::min(c + radius, channels - 1); ++j) {
        total = total + term(pixel, j);
      }
      return total;
    }
    const auto [h, w] = width.divide(area.divide(pixel).remainder);
    for (int i = -std::min(radius, h); i <= std::min(radius, height - 1 - h); ++i) {
      for (int j = -std::min(radius, w); j <= std::min(radius, width.value() - 1 - w); ++j) {
        total = total + term(pixel + i * width.value() + j, c);
      }
    }
    return total;
  }
};

template <class T>
void run(Form<T, 1> form, Backend on, const Lrn& k) {
  const Formula<T> formula(k.rule);
  const Neighbours neighbours(k.rule, k.x);
  const auto x = form.in(k.x);
  const auto y = form.out(k.y);
  const auto bases = form.out(k.bases);
  sweep(form, on, k.y, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    for (const int pixel : pixels) {
      const auto base = formula.base(
          neighbours.sum(pixel, c, [&](int p, int j) { return x.load(p, j) * x.load(p, j); }));
      bases.store(pixel, c, base);
      y.store(pixel, c, x.load(pixel, c) * formula.gain(base));
    }
  });
}

template <class T>
void run(Form<T, 1> form, Backend on, const LrnBackward& k) {
  const Formula<T> formula(k.rule);
  const Neighbours neighbours(k.rule, k.x);
  const auto x = form.in(k.x);
  const auto bases = form.in(k.bases);
  const auto dy = form.in(k.dy);
  const SinkView dx(form, k.dx);
  sweep(form, on, k.dx, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    return dx.fill(c, pixels, [&](int pixel) {
      const auto pull = neighbours.sum(pixel, c, [&](int p, int j) {
        return dy.load(p, j) * x.load(p, j) * formula.gain(bases.load(p, j), true);
      });
      return formula.gradient(x.load(pixel, c),
                              dy.load(pixel, c) * formula.gain(bases.load(pixel, c)), pull);
    });
  });
}

constexpr int kRadius = LrnRule::kPackedRadius;

// A pack with kHalo channels on each side, which are 0 beyond the ends.
template <int kHalo, class T>
CAFFEINE_HD Vec<float, kChannelPack + 2 * kHalo> load_around(const View<T, kChannelPack>& view,
                                                             int pixel, int c) {
  const T* address = view.at(pixel, c);
  Pack<T, kHalo> before{};
  Pack<T, kHalo> after{};
  if (c > 0) before = load_pack<kHalo>(address - kHalo);
  if (c + kChannelPack < view.channels) after = load_pack<kHalo>(address + kChannelPack);
  const auto own = load<kChannelPack>(address);
  Vec<float, kChannelPack + 2 * kHalo> values;
  for (int i = 0; i < kChannelPack; ++i) values[kHalo + i] = own[i];
  for (int i = 0; i < kHalo; ++i) {
    values[i] = static_cast<float>(before.values[i]);
    values[kHalo + kChannelPack + i] = static_cast<float>(after.values[i]);
  }
  return values;
}

template <int N>
CAFFEINE_HD Vec<float, N - 2 * kRadius> inner(const Vec<float, N>& values, int shift = 0) {
  Vec<float, N - 2 * kRadius> part;
  for (int i = 0; i < N - 2 * kRadius; ++i) part[i] = values[kRadius + shift + i];
  return part;
}

template <int N>
CAFFEINE_HD Vec<float, N - 2 * kRadius> window_sums(const Vec<float, N>& values, int radius) {
  auto sums = inner(values);
  if (radius >= 1) sums = sums + inner(values, -1) + inner(values, 1);
  if (radius >= 2) sums = sums + inner(values, -2) + inner(values, 2);
  return sums;
}

template <class T>
void run(Form<T, kChannelPack> form, Backend on, const Lrn& k) {
  const Formula<float> formula(k.rule);
  const int radius = k.rule.radius;
  const auto x = form.in(k.x);
  const auto y = form.out(k.y);
  sweep(form, on, k.y, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    for (const int pixel : pixels) {
      const auto around = load_around<kRadius>(x, pixel, c);
      const auto bases = formula.base(window_sums(around * around, radius));
      y.store(pixel, c, inner(around) * formula.gain(bases));
    }
  });
}

template <class T>
void run(Form<T, kChannelPack> form, Backend on, const LrnBackward& k) {
  const Formula<float> formula(k.rule);
  const int radius = k.rule.radius;
  const auto x = form.in(k.x);
  const auto dy = form.in(k.dy);
  const SinkView dx(form, k.dx);
  sweep(form, on, k.dx, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    return dx.fill(c, pixels, [&](int pixel) {
      const auto wide = load_around<2 * kRadius>(x, pixel, c);
      const auto bases = formula.base(window_sums(wide * wide, radius));
      const auto lowered = load_around<kRadius>(dy, pixel, c) * formula.gain(bases, true);
      return formula.gradient(inner(inner(wide)), inner(lowered * bases),
                              window_sums(lowered * inner(wide), radius));
    });
  });
}

}  // namespace

CAFFEINE_LAUNCH(Lrn, with_form, x)
CAFFEINE_LAUNCH(LrnBackward, with_form, x)

}  // namespace caffeine::ops
