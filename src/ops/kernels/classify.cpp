#include "ops/kernels/classify.hpp"

#include "ops/activations.hpp"
#include "ops/kernels/scores.hpp"

namespace caffeine::ops {
namespace {

template <class T, int V>
CAFFEINE_HD Real<T> score_of(const View<T, V>& x, int pixel, int c) {
  return static_cast<Real<T>>(*x.at(pixel, c));
}

template <class F>
void run(F /*form*/, Backend on, const Softmax& k) {
  using R = typename F::R;
  const auto x = F::in(k.x);
  const auto y = F::out(k.y);
  for_each_pixel<R>(on, k.x, {}, [=] CAFFEINE_KERNEL(int pixel, Team team) {
    const Partition<R> whole = partition(x, pixel, team);
    for (int c = team.lane; c < x.channels; c += team.width) {
      *y.at(pixel, c) = std::exp(whole.log_probability(*x.at(pixel, c)));
    }
    return Vec<R, 2>{};
  });
}

template <class F>
void run(F /*form*/, Backend on, const SoftmaxBackward& k) {
  using R = typename F::R;
  const auto y = F::in(k.y);
  const auto dy = F::in(k.dy);
  const auto dx = F::out(k.dx);
  for_each_pixel<R>(on, k.y, {}, [=] CAFFEINE_KERNEL(int pixel, Team team) {
    const R expected = sum_of(y, pixel, team, [&](int c, R p) { return p * *dy.at(pixel, c); });
    for (int c = team.lane; c < y.channels; c += team.width) {
      *dx.at(pixel, c) = *y.at(pixel, c) * (*dy.at(pixel, c) - expected);
    }
    return Vec<R, 2>{};
  });
}

template <class F>
void run(F /*form*/, Backend on, const SoftmaxLoss& k) {
  using R = typename F::R;
  const auto x = F::in(k.scoring.x);
  const Labels<R> labels = labels_of<R>(k.scoring, true);
  auto* saved = k.saved.mutable_data<Partition<R>>();
  const R smoothing = k.scoring.smoothing;
  for_each_pixel<R>(on, k.scoring.x, k.scoring.totals, [=] CAFFEINE_KERNEL(int pixel, Team team) {
    constexpr R kLargestLoss = 87.3365447505531;  // Caffe floors the probability at FLT_MIN
    const int label = labels.class_of(pixel);
    const Partition<R> whole = partition(x, pixel, team);
    if (team.lane == 0) saved[pixel] = whole;
    if (label < 0) return Vec<R, 2>{};
    const auto surprise = [&](int /*c*/, R logit) {
      const R loss = -whole.log_probability(logit);
      return loss > kLargestLoss ? kLargestLoss : loss;
    };
    R loss = (1 - smoothing) * surprise(label, score_of(x, pixel, label));
    if (smoothing != 0) loss += smoothing / x.channels * sum_of(x, pixel, team, surprise);
    return Vec<R, 2>{loss, 1};
  });
}

template <class F>
void run(F /*form*/, Backend on, const SigmoidLoss& k) {
  using R = typename F::R;
  const auto x = F::in(k.scoring.x);
  const Labels<R> labels = labels_of<R>(k.scoring, false);
  for_each_pixel<R>(on, k.scoring.x, k.scoring.totals, [=] CAFFEINE_KERNEL(int pixel, Team team) {
    R counted = 0;
    const R loss = sum_of(x, pixel, team, [&](int c, R logit) -> R {
      const R target = *labels.targets.at(pixel, c);
      if (labels.is_ignored(target)) return 0;
      ++counted;
      return logit * ((logit > 0 ? 1 : 0) - target) + std::log1p(std::exp(-std::abs(logit)));
    });
    return Vec<R, 2>{loss, team.reduce(counted, [](R a, R b) { return a + b; })};
  });
}

template <class F>
void run(F form, Backend on, const LossBackward& k) {
  using R = typename F::R;
  const auto x = F::in(k.scoring.x);
  const Labels<R> labels = labels_of<R>(k.scoring, false);
  const auto* saved = k.saved.data<Partition<R>>();
  const R* dy = k.dy.data<R>();
  const R* count =
      k.scoring.totals ? k.scoring.totals.data<R>() + k.scoring.totals.shape[2] : nullptr;
  const bool softmax = k.softmax;
  const R other_target = R{k.scoring.smoothing} / x.channels;
  const R label_target = 1 - R{k.scoring.smoothing} + other_target;
  const double fixed = k.scoring.divisor;
  const SinkView dx(form, k.dx);
  sweep(form, on, k.dx, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    const R scale = *dy / divisor_of<R>(fixed, count != nullptr ? *count : 0);
    return dx.fill(c, pixels, [&](int pixel) {
      const auto logits = x.load(pixel, c);
      const int label = softmax ? labels.class_of(pixel) : 0;
      Partition<R> whole{};
      if (softmax) whole = saved != nullptr ? saved[pixel] : partition(x, pixel, Team(0, 1));
      auto errors = F::Values::all(0);
      for (int i = 0; i < F::lanes; ++i) {
        if (label < 0 || c + i >= x.channels) continue;
        if (softmax) {
          errors[i] = std::exp(whole.log_probability(logits[i])) -
                      (c + i == label ? label_target : other_target);
        } else if (const R target = *labels.targets.at(pixel, c + i); !labels.is_ignored(target)) {
          errors[i] = Sigmoid().value(logits[i]) - target;
        }
      }
      return errors * scale;
    });
  });
}

template <class F>
void run(F /*form*/, Backend on, const CountHits& k) {
  using R = typename F::R;
  const auto x = F::in(k.scoring.x);
  const Labels<R> labels = labels_of<R>(k.scoring, true);
  const int top_k = k.top_k;
  R* hits = k.hits.mutable_data<R>();
  for_each_pixel<R>(on, k.scoring.x, k.scoring.totals, [=] CAFFEINE_KERNEL(int pixel, Team team) {
    const int label = labels.class_of(pixel);
    if (label < 0) return Vec<R, 2>{};
    const R own = score_of(x, pixel, label);
    // Of two equal scores the higher index ranks first, and a NaN is never a hit.
    const R ahead = sum_of(x, pixel, team, [&](int c, R other) -> R {
      return other < own || (other == own && c <= label) ? 0 : 1;
    });
    const R hit = ahead < top_k && !std::isnan(own) ? 1 : 0;
    if (hits != nullptr && team.lane == 0) hits[pixel] = hit;
    return Vec<R, 2>{hit, 1};
  });
  if (!k.class_totals) return;
  const Extent classes{Extent::of(k.scoring.x).pixels, x.channels, false};
  sweep<1>(on, classes, Totals<R, 2>::of(k.class_totals),
           [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
             std::array<Vec<R, 1>, 2> sums{};
             for (const int pixel : pixels) {
               if (labels.class_of(pixel) == c) sums = {sums[0] + hits[pixel], sums[1] + 1};
             }
             return sums;
           });
}

template <class F>
void run(F /*form*/, Backend on, const Average& k) {
  using R = typename F::R;
  const R* sums = k.totals.data<R>();
  const R* counts = sums + k.totals.shape[2];
  R* y = k.y.mutable_data<R>();
  const double fixed = k.divisor;
  for_each(on, k.y.count(),
           [=] CAFFEINE_KERNEL(int64_t c) { y[c] = sums[c] / divisor_of(fixed, counts[c]); });
}

}  // namespace

CAFFEINE_LAUNCH(Softmax, with_planar_form, x)
CAFFEINE_LAUNCH(SoftmaxBackward, with_planar_form, y)
CAFFEINE_LAUNCH(SoftmaxLoss, with_form, scoring.x)
CAFFEINE_LAUNCH(SigmoidLoss, with_form, scoring.x)
CAFFEINE_LAUNCH(LossBackward, with_form, scoring.x)
CAFFEINE_LAUNCH(CountHits, with_form, scoring.x)
CAFFEINE_LAUNCH(Average, with_planar_form, y)

}  // namespace caffeine::ops
