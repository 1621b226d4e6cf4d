#include "ops/kernels/covariance.hpp"

#include <cmath>

#include "ops/kernels/backend.hpp"
#include "ops/kernels/normalize.hpp"

namespace caffeine::ops {
namespace {

// Calls body(row, team) for each row, with a team to share its columns.
template <class Body>
void for_each_row(Backend on, int64_t rows, const Body& body) {
  constexpr int kTeams = Team::kBlock / Team::kWidest;
  for_each_block(on, ceil_div(rows, kTeams), [=] CAFFEINE_KERNEL(int64_t block, Team all) {
    const int64_t row = block * kTeams + all.lane / Team::kWidest;
    if (row < rows) body(row, Team(all.lane % Team::kWidest, Team::kWidest));
  });
}

template <class Term>
CAFFEINE_HD float sum_over(const Team& team, int count, Term term) {
  float sum = 0;
  CAFFEINE_UNROLL(8)
  for (int i = team.lane; i < count; i += team.width) sum += term(i);
  return team.reduce(sum, [](float a, float b) { return a + b; });
}

struct Filters {
  const float* weights;
  const float* spread;
  const float* means;
  const float* gamma;
  int count;
  int channels;

  explicit Filters(const FilterStatistics& given)
      : weights(given.weights.data<float>()),
        spread(given.spread.data<float>()),
        means(given.means.data<float>()),
        gamma(given.gamma.data<float>()),
        count(static_cast<int>(given.weights.items())),
        channels(static_cast<int>(given.weights.channels())) {}

  CAFFEINE_HD float scale(int64_t filter, float inverse_deviation) const {
    return gamma != nullptr ? gamma[filter] * inverse_deviation : inverse_deviation;
  }
};

// Stores a row with its padding, and returns the sum of what was stored times the means. A bias
// made from that cancels the rounding's effect on the mean.
template <class T, class Value>
CAFFEINE_HD float pack_row(const Team& team, T* row, int lanes, int channels, const float* means,
                           Value value) {
  const float sum =
      sum_over(team, channels, [&](int c) { return static_cast<float>(T(value(c))) * means[c]; });
  for (int c = team.lane; c < lanes; c += team.width) row[c] = T(c < channels ? value(c) : 0.0F);
  return sum;
}

template <class F>
void run(F /*form*/, Backend on, const FoldStatistics& k) {
  using T = typename F::Type;
  const Filters filters(k.filters);
  const auto* bias = k.bias.data<float>();
  const auto* beta = k.beta.data<float>();
  T* folded = k.folded.mutable_data<T>();
  T* folded_bias = k.folded_bias.mutable_data<T>();
  auto* saved = k.saved.mutable_data<float>();
  const int64_t saved_pitch = k.saved.shape[2];
  const auto lanes = static_cast<int>(k.folded.channels());
  const float eps = k.eps;
  for_each_row(on, k.folded.items(), [=] CAFFEINE_KERNEL(int64_t filter, Team team) {
    const bool real = filter < filters.count;
    const int channels = real ? filters.channels : 0;
    const float* weights = filters.weights + filter * channels;
    const float* spread = filters.spread + filter * channels;
    const float mean =
        sum_over(team, channels, [&](int c) { return weights[c] * filters.means[c]; });
    const float squares = sum_over(team, channels, [&](int c) { return weights[c] * spread[c]; });
    const float variance = squares < 0 ? 0 : squares;
    const float inverse_deviation = 1 / std::sqrt(variance + eps);
    const float scale = real ? filters.scale(filter, inverse_deviation) : 0;
    const float folded_mean = pack_row(team, folded + filter * lanes, lanes, channels,
                                       filters.means, [&](int c) { return weights[c] * scale; });
    if (team.lane != 0) return;
    folded_bias[filter] = T((real && beta != nullptr ? beta[filter] : 0) - folded_mean);
    saved[kSavedMean * saved_pitch + filter] = mean + (real && bias != nullptr ? bias[filter] : 0);
    saved[kSavedInverseDeviation * saved_pitch + filter] = inverse_deviation;
    saved[kSavedVariance * saved_pitch + filter] = variance;
  });
}

template <class F>
void run(F /*form*/, Backend on, const PackFeedback& k) {
  using T = typename F::Type;
  const auto* feedback = k.feedback.data<float>();
  const auto* means = k.means.data<float>();
  T* packed = k.packed.mutable_data<T>();
  T* bias = k.bias.mutable_data<T>();
  const auto all_channels = static_cast<int>(k.feedback.items());
  const int64_t pitch = k.feedback.pitch;
  const auto lanes = static_cast<int>(k.packed.channels());
  for_each_row(on, lanes, [=] CAFFEINE_KERNEL(int64_t row, Team team) {
    const int channels = row < all_channels ? all_channels : 0;
    const float through_dy = channels > 0 ? feedback[row * pitch + channels] : 0;
    const float through_x = pack_row(team, packed + row * lanes, lanes, channels, means,
                                     [&](int c) { return feedback[row * pitch + c]; });
    if (team.lane == 0) bias[row] = T(-through_x - through_dy);
  });
}

}  // namespace

CAFFEINE_LAUNCH(FoldStatistics, with_packed_form, folded)
CAFFEINE_LAUNCH(PackFeedback, with_packed_form, packed)

void launch(Backend on, const Covariance& kernel) {
  const auto* sums = kernel.sums.data<float>();
  const auto* products = kernel.products.data<float>();
  auto* means = kernel.means.mutable_data<float>();
  auto* covariance = kernel.covariance.mutable_data<float>();
  const auto channels = static_cast<int>(kernel.means.count());
  const int64_t lanes = kernel.products.channels();
  const float per_sample = 1 / static_cast<float>(kernel.samples);
  for_each_block(on, channels, [=] CAFFEINE_KERNEL(int64_t row, Team team) {
    const float mean = sums[row] * per_sample;
    for (int c = team.lane; c < channels; c += team.width) {
      covariance[row * channels + c] = (products[row * lanes + c] - mean * sums[c]) * per_sample;
    }
    if (team.lane == 0) means[row] = mean;
  });
}

void launch(Backend on, const UnfoldGradients& kernel) {
  const Filters filters(kernel.filters);
  const float* inverse_deviations =
      kernel.saved.data<float>() + kSavedInverseDeviation * kernel.saved.shape[2];
  const auto* products = kernel.products.data<float>();
  const auto* dy_sums = kernel.dy_sums.data<float>();
  auto* weights_gradient = kernel.weights_gradient.mutable_data<float>();
  auto* gamma_gradient = kernel.gamma_gradient.mutable_data<float>();
  auto* sloped = kernel.sloped.mutable_data<float>();
  const int64_t lanes = kernel.products.channels();
  const float per_sample = 1 / static_cast<float>(kernel.samples);
  for_each_row(on, filters.count, [=] CAFFEINE_KERNEL(int64_t filter, Team team) {
    const int64_t row = filter * filters.channels;
    const float dy_sum = dy_sums[filter];
    const float inverse = inverse_deviations[filter];
    const float scale = filters.scale(filter, inverse);
    const auto centred = [&](int c) {
      return products[filter * lanes + c] - dy_sum * filters.means[c];
    };
    const float of_gamma = inverse * sum_over(team, filters.channels, [&](int c) {
                             return filters.weights[row + c] * centred(c);
                           });
    const float total_slope = -scale * inverse * of_gamma;
    float* sloped_row = sloped + filter * (filters.channels + UnfoldGradients::kExtraColumns);
    CAFFEINE_UNROLL(4)
    for (int c = team.lane; c < filters.channels; c += team.width) {
      const float weight = filters.weights[row + c];
      weights_gradient[row + c] = scale * centred(c) + total_slope * filters.spread[row + c];
      sloped_row[c] = total_slope * per_sample * weight;
    }
    for (int c = team.lane; c < UnfoldGradients::kExtraColumns; c += team.width) {
      sloped_row[filters.channels + c] = scale * dy_sum * per_sample;
    }
    if (team.lane == 0) gamma_gradient[filter] = of_gamma;
  });
}

}  // namespace caffeine::ops
