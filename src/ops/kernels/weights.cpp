#include "ops/kernels/weights.hpp"

#include "ops/kernels/backend.hpp"

namespace caffeine::ops {
namespace {

template <class F>
void run(F /*form*/, Backend on, const PackWeights& k) {
  using R = typename F::R;
  const R* weights = k.weights.data<R>();
  const R* scales = k.filter_scales.data<R>();
  const int64_t filter_size = k.weights.count() / k.weights.items();
  void* packed = k.packed.mutable_data();
  const DType type = k.packed.type;
  const Packing packing = k.packing;
  for_each(on, k.weights.count(), [=] CAFFEINE_KERNEL(int64_t i) {
    const R value = scales != nullptr ? weights[i] * scales[i / filter_size] : weights[i];
    scatter(packed, type, Vec<R, 1>{value}, [&](int /*lane*/) { return packing(i); });
  });
}

template <class F>
void run(F /*form*/, Backend on, const UnpackWeights& k) {
  using R = typename F::R;
  const void* packed = k.packed.data();
  const DType type = k.packed.type;
  const Packing packing = k.packing;
  R* weights = k.weights.mutable_data<R>();
  const auto* divisor = k.divisor.data<double>();
  const bool accumulate = k.accumulate;
  for_each(on, k.weights.count(), [=] CAFFEINE_KERNEL(int64_t i) {
    R value = gather<R, 1>(packed, type, [&](int /*lane*/) { return packing(i); })[0];
    if (divisor != nullptr) value /= static_cast<R>(*divisor);
    weights[i] = accumulate ? weights[i] + value : value;
  });
}

}  // namespace

CAFFEINE_LAUNCH(PackWeights, with_planar_form, weights)
CAFFEINE_LAUNCH(UnpackWeights, with_planar_form, weights)

}  // namespace caffeine::ops
