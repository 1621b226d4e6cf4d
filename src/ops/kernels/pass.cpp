#include "ops/kernels/pass.hpp"

#include <cmath>

#include "ops/kernels/backend.hpp"
#include "ops/state.hpp"

namespace caffeine::ops {
namespace {

template <class F>
void run(F /*form*/, Backend on, const TotalLoss& k) {
  std::array<const typename F::R*, TotalLoss::kMostTerms> terms{};
  std::array<double, TotalLoss::kMostTerms> weights{};
  const auto count = static_cast<int>(k.terms.size());
  for (int i = 0; i < count; ++i) {
    terms[i] = k.terms[i].data<typename F::R>();
    weights[i] = k.weights[i];
  }
  auto* status = k.status.mutable_data<Status>();
  const bool continues = k.continues;
  run_once(on, [=] CAFFEINE_KERNEL() {
    double loss = continues ? status->loss : 0;
    for (int i = 0; i < count; ++i) loss += weights[i] * *terms[i];
    status->loss = loss;
    if (std::isfinite(loss) || status->code != Status::ok) return;
    status->code = Status::loss_not_finite;
    status->value = loss;
  });
}

template <class F>
void warp(F form, Backend on, const TransformBatch& k) {
  using R = typename F::R;
  const auto* items = static_cast<const data::RawItem*>(k.raw);
  const auto* warps = reinterpret_cast<const data::Warp*>(items + k.data.items());
  const auto out = F::out(k.data);
  R* labels = k.labels.mutable_data<R>();
  const auto* mean = k.mean.data<float>();
  const bool mean_image = k.mean && k.mean.count() > k.data.channels();
  const bool mean_of_records = mean_image && k.framing == data::Framing::warp;
  const Divisor width(k.data.shape[3]);
  const R scale = k.scale;
  sweep(form, on, k.data, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    for (const int pixel : pixels) {
      const auto [n, position] = out.positions.divide(pixel);
      const auto [h, w] = width.divide(position);
      const data::RawItem item = items[n];
      const data::Box from = warps[n].from, to = warps[n].to;
      const int y = h - to.top, x = (item.mirror != 0 ? width.value() - 1 - w : w) - to.left;
      const uint8_t* record = reinterpret_cast<const uint8_t*>(items) + item.offset;
      const bool covered = y >= 0 && y < to.height && x >= 0 && x < to.width;
      const auto rows = data::Taps::at(y, from.height, to.height);
      const auto columns = data::Taps::at(x, from.width, to.width);
      auto values = F::Values::all(0);
      for (int i = 0; i < F::lanes; ++i) {
        if (!covered || c + i >= out.channels) continue;
        const int64_t channel = c + i;
        R value = data::bilinear(rows, columns, [&](int row, int column) {
          const int64_t at =
              (channel * item.height + from.top + row) * item.width + from.left + column;
          const R stored =
              item.is_float != 0 ? reinterpret_cast<const float*>(record)[at] : record[at];
          return mean_of_records ? stored - mean[at] : stored;
        });
        if (mean != nullptr && !mean_of_records) {
          value -= mean[mean_image ? channel * out.positions.value() + position : channel];
        }
        values[i] = value * scale;
      }
      out.store(pixel, c, values);
      if (labels != nullptr && c == 0 && position == 0) labels[n] = item.label;
    }
  });
}

template <class F>
void run(F form, Backend on, const TransformBatch& k) {
  if (k.framing != data::Framing::crop) return warp(form, on, k);
  using R = typename F::R;
  const auto* raw = static_cast<const uint8_t*>(k.raw);
  const auto out = F::out(k.data);
  R* labels = k.labels.mutable_data<R>();
  const auto* mean = k.mean.data<float>();
  const bool mean_image = k.mean && k.mean.count() > k.data.channels();
  const Divisor width(k.data.shape[3]);
  const R scale = k.scale;
  sweep(form, on, k.data, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    for (const int pixel : pixels) {
      const auto [n, position] = out.positions.divide(pixel);
      const auto [h, w] = width.divide(position);
      const data::RawItem item = reinterpret_cast<const data::RawItem*>(raw)[n];
      const int column = item.left + (item.mirror != 0 ? width.value() - 1 - w : w);
      const uint8_t* record = raw + item.offset;
      auto values = F::Values::all(0);
      for (int i = 0; i < F::lanes; ++i) {
        if (c + i >= out.channels) continue;
        const int64_t at = (int64_t{c + i} * item.height + item.top + h) * item.width + column;
        const R value =
            item.is_float != 0 ? reinterpret_cast<const float*>(record)[at] : record[at];
        values[i] = (value - (mean == nullptr ? 0 : mean[mean_image ? at : c + i])) * scale;
      }
      out.store(pixel, c, values);
      if (labels != nullptr && c == 0 && position == 0) labels[n] = item.label;
    }
  });
}

}  // namespace

void launch(Backend on, const CountPass& kernel) {
  auto* random = kernel.random.mutable_data<RandomState>();
  run_once(on, [=] CAFFEINE_KERNEL() { ++random->passes; });
}

CAFFEINE_LAUNCH(TotalLoss, with_planar_form, terms.front())
CAFFEINE_LAUNCH(TransformBatch, with_form, data)

}  // namespace caffeine::ops
