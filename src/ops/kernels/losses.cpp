#include "ops/kernels/losses.hpp"

#include "ops/kernels/scores.hpp"

namespace caffeine::ops {
namespace {

using Kind = LabelLossRule::Kind;

// Caffe's floor on a probability in these losses.
constexpr double kLeastProbability = 1e-20;
constexpr double kLeastLogProbability = -46.051701859880914;

// Keeps a NaN.
template <class R>
CAFFEINE_HD R at_least(R value, R least) {
  return value < least ? least : value;
}

template <class R>
CAFFEINE_HD R shortfall(R score, bool is_label) {
  return at_least<R>(is_label ? 1 - score : 1 + score, 0);
}

template <class F>
void run(F /*form*/, Backend on, const LabelLoss& k) {
  using R = typename F::R;
  const auto x = F::in(k.scoring.x);
  const Labels<R> labels = labels_of<R>(k.scoring, true);
  const R* matrix = k.matrix.data<R>();
  const Kind kind = k.kind;
  for_each_pixel<R>(on, k.scoring.x, k.scoring.totals, [=] CAFFEINE_KERNEL(int pixel, Team team) {
    const int label = labels.class_of(pixel);
    if (label < 0) return Vec<R, 2>{};
    R loss = 0;
    if (kind == Kind::multinomial) {
      loss = -std::log(at_least<R>(*x.at(pixel, label), kLeastProbability));
    } else if (kind == Kind::infogain) {
      const Partition<R> whole = partition(x, pixel, team);
      const R* gains = matrix + int64_t{label} * x.channels;
      loss = -sum_of(x, pixel, team, [&](int c, R logit) {
        return gains[c] * at_least<R>(whole.log_probability(logit), kLeastLogProbability);
      });
    } else {
      loss = sum_of(x, pixel, team, [&](int c, R score) {
        const R gap = shortfall(score, c == label);
        return kind == Kind::hinge ? gap : gap * gap;
      });
    }
    return Vec<R, 2>{loss, 1};
  });
}

template <class F>
void run(F /*form*/, Backend on, const LabelLossBackward& k) {
  using R = typename F::R;
  const auto x = F::in(k.scoring.x);
  const auto dx = F::out(k.dx);
  const Labels<R> labels = labels_of<R>(k.scoring, false);
  const R* matrix = k.matrix.data<R>();
  const R* dy = k.dy.data<R>();
  const R* count = k.scoring.totals.data<R>() + k.scoring.totals.shape[2];
  const double fixed = k.scoring.divisor;
  const Kind kind = k.kind;
  for_each_pixel<R>(on, k.scoring.x, {}, [=] CAFFEINE_KERNEL(int pixel, Team team) {
    const R scale = *dy / divisor_of<R>(fixed, *count);
    const int label = labels.class_of(pixel);
    const auto fill = [&](auto slope) {
      for (int c = team.lane; c < x.channels; c += team.width)
        *dx.at(pixel, c) = slope(c, *x.at(pixel, c));
    };
    if (label < 0) {
      fill([](int /*c*/, R /*score*/) { return R{0}; });
    } else if (kind == Kind::multinomial) {
      fill([&](int c, R p) { return c == label ? -scale / at_least<R>(p, kLeastProbability) : 0; });
    } else if (kind == Kind::infogain) {
      const Partition<R> whole = partition(x, pixel, team);
      const R* gains = matrix + int64_t{label} * x.channels;
      const R total = sum_of(x, pixel, team, [&](int c, R /*logit*/) { return gains[c]; });
      fill([&](int c, R logit) {
        return scale * (total * std::exp(whole.log_probability(logit)) - gains[c]);
      });
    } else {
      fill([&](int c, R score) {
        const R gap = shortfall(score, c == label);
        return (c == label ? -scale : scale) * (kind == Kind::hinge ? R(gap > 0) : 2 * gap);
      });
    }
    return Vec<R, 2>{};
  });
}

template <class F>
void run(F /*form*/, Backend on, const TopScores& k) {
  using R = typename F::R;
  const auto x = F::in(k.x);
  const auto indices = F::out(k.indices);
  const auto values = F::out(k.values);
  const int wanted = k.indices ? indices.channels : values.channels;
  for_each_pixel<R>(on, k.x, {}, [=] CAFFEINE_KERNEL(int pixel, Team team) {
    const auto larger = [](auto a, auto b) { return a > b ? a : b; };
    R last_score = INFINITY;
    int last = x.channels;
    for (int rank = 0; rank < wanted; ++rank) {
      R best_score = -INFINITY;
      int best = -1;
      for (int c = team.lane; c < x.channels; c += team.width) {
        const R given = *x.at(pixel, c);
        const R score = std::isnan(given) ? INFINITY : given;
        const bool taken = score > last_score || (score == last_score && c >= last);
        if (taken || score < best_score) continue;
        best_score = score;
        best = c;
      }
      last_score = team.reduce(best_score, larger);
      last = team.reduce(best_score == last_score ? best : -1, larger);
      if (team.lane == 0 && indices) *indices.at(pixel, rank) = static_cast<R>(last);
      if (team.lane == 0 && values) *values.at(pixel, rank) = *x.at(pixel, last);
    }
    return Vec<R, 2>{};
  });
}

}  // namespace

CAFFEINE_LAUNCH(LabelLoss, with_planar_form, scoring.x)
CAFFEINE_LAUNCH(LabelLossBackward, with_planar_form, scoring.x)
CAFFEINE_LAUNCH(TopScores, with_planar_form, x)

}  // namespace caffeine::ops
