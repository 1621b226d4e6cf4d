#include "ops/kernels/rows.hpp"

#include <bit>
#include <cmath>

#include "ops/kernels/backend.hpp"

namespace caffeine::ops {
namespace {

template <class F>
void run(F /*form*/, Backend on, const RowSums& k) {
  using R = typename F::R;
  const R* x = k.x.data<R>();
  const R* centers = k.centers.data<R>();
  const R* weights = k.weights.data<R>();
  void* sums = k.sums.mutable_data();
  const DType type = k.sums.type;
  const Term term = k.term;
  const double factor = k.factor;
  const int64_t columns = k.x.channels();
  const int64_t runs = ceil_div(columns, RowSums::kRun);
  const int64_t jobs = k.x.items() * runs;
  const auto width =
      static_cast<int>(std::bit_ceil<uint64_t>(std::min(columns, int64_t{Team::kWidest})));
  const int teams = Team::kBlock / width;
  for_each_block(on, ceil_div(jobs, teams), [=] CAFFEINE_KERNEL(int64_t block, Team all) {
    const int64_t job = block * teams + all.lane / width;
    if (job >= jobs) return;
    const Team team(all.lane % width, width);
    const int64_t row = job / runs;
    const int64_t first = row * columns + job % runs * RowSums::kRun;
    const int64_t end = std::min(first + RowSums::kRun, (row + 1) * columns);
    const R center = centers != nullptr ? centers[row] : 0;
    double sum = 0;  // so that the mean of a constant row is that constant
    for (int64_t i = first + team.lane; i < end; i += team.width) {
      R v = x[i] - center;
      if (term != Term::value) v = term == Term::square ? v * v : std::abs(v);
      sum += weights != nullptr ? v * weights[i] : v;
    }
    sum = team.reduce(sum, [](double a, double b) { return a + b; });
    if (team.lane == 0)
      scatter(sums, type, Vec<double, 1>{sum * factor}, [&](int /*lane*/) { return job; });
  });
}

template <class F>
void run(F /*form*/, Backend on, const RowSumsBackward& k) {
  using R = typename F::R;
  const R* x = k.x.data<R>();
  const R* dy = k.dy.data<R>();
  R* dx = k.dx.mutable_data<R>();
  const Term term = k.term;
  const auto factor = static_cast<R>(k.factor);
  const int64_t columns = k.dx.count() / k.dy.count();
  for_each(on, k.dx.count(), [=] CAFFEINE_KERNEL(int64_t i) {
    R slope = 1;
    if (term == Term::square) slope = 2 * x[i];
    if (term == Term::magnitude) slope = (x[i] > 0 ? 1 : 0) - (x[i] < 0 ? 1 : 0);
    dx[i] = factor * dy[i / columns] * slope;
  });
}

template <class F>
void run(F /*form*/, Backend on, const Standardize& k) {
  using R = typename F::R;
  const R* x = k.x.data<R>();
  const R* means = k.means.data<R>();
  const R* variances = k.variances.data<R>();
  const R* along = k.along.data<R>();
  const R* amounts = k.amounts.data<R>();
  R* y = k.y.mutable_data<R>();
  const auto eps = static_cast<R>(k.eps);
  const int64_t columns = k.x.count() / k.means.count();
  for_each(on, k.x.count(), [=] CAFFEINE_KERNEL(int64_t i) {
    const int64_t row = i / columns;
    R value = x[i] - means[row];
    if (variances != nullptr) {
      const R deviation = std::sqrt(variances[row]);
      value /= deviation + eps;
      if (along != nullptr && deviation > 0) value -= along[i] * amounts[row] / deviation;
    }
    y[i] = value;
  });
}

template <class F>
void run(F /*form*/, Backend on, const PairLosses& k) {
  using R = typename F::R;
  const R* squares = k.squared_distances.data<R>();
  const R* alike = k.alike.data<R>();
  const R* dy = k.dy.data<R>();
  R* results = k.results.mutable_data<R>();
  const Margin margin = k.margin;
  for_each(on, k.results.count(), [=] CAFFEINE_KERNEL(int64_t i) {
    constexpr R kGuard = 1e-4;  // Caffe's, for a distance of 0
    R loss = squares[i];
    R slope = 1;
    if (std::trunc(alike[i]) == 0) {
      const R distance = margin.of_squares ? squares[i] : std::sqrt(squares[i]);
      const R gap = distance >= margin.size ? 0 : margin.size - distance;
      loss = margin.of_squares ? gap : gap * gap;
      slope = margin.of_squares ? (gap > 0 ? -1 : 0) : -gap / (distance + kGuard);
    }
    results[i] = dy != nullptr ? *dy * slope : loss;
  });
}

}  // namespace

CAFFEINE_LAUNCH(RowSums, with_planar_form, x)
CAFFEINE_LAUNCH(RowSumsBackward, with_planar_form, dx)
CAFFEINE_LAUNCH(Standardize, with_planar_form, x)
CAFFEINE_LAUNCH(PairLosses, with_planar_form, results)

}  // namespace caffeine::ops
