#include "ops/kernels/pass.hpp"

#include <cmath>

#include "data/batch_layout.hpp"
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
void run(F form, Backend on, const TransformBatch& k) {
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
