#pragma once

#include <bit>
#include <cmath>

#include "ops/kernels/classify.hpp"
#include "ops/kernels/labels.hpp"

// What the kernels over class scores share.
namespace caffeine::ops {

// Calls body(pixel, team) for each pixel, with a team to share its channels, and sums its results.
template <class R, class Body>
void for_each_pixel(Backend on, const Tensor& x, const Tensor& totals, const Body& body) {
  Extent extent = Extent::of(x);
  const unsigned sharers = extent.channels_adjacent ? std::bit_ceil<unsigned>(extent.packs) : 1;
  const int width = extent.packs = static_cast<int>(std::min<unsigned>(sharers, Team::kWidest));
  sweep<1>(on, extent, Totals<R, 2>::of(totals), [=] CAFFEINE_KERNEL(int lane, Pixels pixels) {
    std::array<Vec<R, 1>, 2> sums{};
    for (const int pixel : pixels) {
      const Vec<R, 2> result = body(pixel, Team(lane, width));
      sums = {sums[0] + result[0], sums[1] + result[1]};
    }
    return sums;
  });
}

// Folds term(c, x[c]) over a pixel's channels; every member of the team gets the result.
template <class T, int V, class Term, class Fold>
CAFFEINE_HD Real<T> fold(const View<T, V>& x, int pixel, const Team& team, Real<T> result,
                         Term term, Fold combine) {
  CAFFEINE_UNROLL(4)
  for (int c = team.lane * V; c < x.channels; c += team.width * V) {
    const auto values = x.load(pixel, c);
    for (int i = 0; i < V; ++i) {
      if (c + i < x.channels) result = combine(result, term(c + i, values[i]));
    }
  }
  return team.reduce(result, combine);
}

template <class T, int V, class Term>
CAFFEINE_HD Real<T> sum_of(const View<T, V>& x, int pixel, const Team& team, Term term) {
  return fold(x, pixel, team, 0, term, [](Real<T> a, Real<T> b) { return a + b; });
}

// The log-probability of a logit is logit - largest - log_sum, in that order.
template <class R>
struct Partition {
  R largest;
  R log_sum;
  CAFFEINE_HD R log_probability(R logit) const { return logit - largest - log_sum; }
};

template <class T, int V>
CAFFEINE_HD Partition<Real<T>> partition(const View<T, V>& x, int pixel, const Team& team) {
  using R = Real<T>;
  const R largest = fold(
      x, pixel, team, -INFINITY, [](int /*c*/, R v) { return v; },
      [](R a, R b) { return a > b ? a : b; });
  return {largest,
          std::log(sum_of(x, pixel, team, [&](int /*c*/, R v) { return std::exp(v - largest); }))};
}

template <class R>
CAFFEINE_HD R divisor_of(double fixed, R count) {
  return std::max<R>(fixed > 0 ? fixed : count, 1);
}

template <class R>
Labels<R> labels_of(const Scoring& scoring, bool reports) {
  return {scoring.labels, scoring.x.channels(), reports ? scoring.status : Tensor{}, scoring.layer,
          scoring.ignore_label};
}

}  // namespace caffeine::ops
