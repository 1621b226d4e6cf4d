#pragma once

#include <cmath>

#include "ops/kernels/normalize.hpp"
#include "ops/kernels/views.hpp"

// The coefficients of a ChannelMap and of its gradient, as kernels find them.
namespace caffeine::ops {

// The rows of a tensor shaped like one of make_sums().
template <class R, int V>
struct Rows {
  R* base;
  int64_t pitch;

  Rows(const Tensor& tensor, const void* address)
      : base(static_cast<R*>(const_cast<void*>(address))), pitch(tensor ? tensor.shape[2] : 0) {}
  CAFFEINE_HD explicit operator bool() const { return base != nullptr; }
  CAFFEINE_HD Vec<R, V> load(int row, int c) const { return ops::load<V>(base + row * pitch + c); }
  CAFFEINE_HD void store(int row, int c, const Vec<R, V>& values) const {
    ops::store(base + row * pitch + c, values);
  }
};

template <class R>
CAFFEINE_HD R inverse_root(R value) {
#ifdef __CUDA_ARCH__
  return rsqrt(value);
#else
  return 1 / std::sqrt(value);
#endif
}

template <class F>
struct MapView {
  using R = typename F::R;
  using Values = typename F::Values;
  struct Coefficients {
    Values mean, variance, inverse_deviation, scale, shift;

    CAFFEINE_HD void save(const Rows<R, F::lanes>& saved, int c) const {
      saved.store(kSavedMean, c, mean);
      saved.store(kSavedInverseDeviation, c, inverse_deviation);
      saved.store(kSavedVariance, c, variance);
    }
  };

  Rows<R, F::lanes> moments;
  PerChannel<R, F::lanes> mean_sum, variance_sum, gamma, beta;
  const R* factor;
  R eps;
  R per_sample;

  MapView(const ChannelMap& map, int64_t samples)
      : moments(map.moments, map.moments.data()),
        mean_sum(F::per_channel(map.mean_sum)),
        variance_sum(F::per_channel(map.variance_sum)),
        gamma(F::per_channel(map.gamma, 1)),
        beta(F::per_channel(map.beta)),
        factor(map.factor.data<R>()),
        eps(map.eps),
        per_sample(R{1} / static_cast<R>(samples)) {}

  CAFFEINE_HD Coefficients at(int c) const {
    Coefficients k{Values::all(0), Values::all(1), Values::all(1), gamma.load(c), beta.load(c)};
    if (moments) {
      const Values offset = moments.load(0, c) * per_sample;
      k.variance = rectify(moments.load(1, c) * per_sample - offset * offset);
      k.mean = moments.load(2, c) + offset;
    } else if (factor != nullptr) {
      const R share = *factor == 0 ? 0 : 1 / *factor;
      k.mean = mean_sum.load(c) * share;
      k.variance = variance_sum.load(c) * share;
    } else {
      return k;
    }
    k.inverse_deviation = map([](R v) { return inverse_root(v); }, k.variance + eps);
    k.scale = k.scale * k.inverse_deviation;
    return k;
  }
};

// dx = dy * scale + (x - mean) * slope + offset
template <class F>
struct GradientMap {
  using R = typename F::R;
  using Values = typename F::Values;
  struct Loaded {
    Pack<typename F::Type, F::lanes> dy, x;
    unsigned bits;
  };
  struct Coefficients {
    Values scale, mean, slope, offset;
  };

  View<typename F::Type, F::lanes> dy, x;
  const uint8_t* mask;
  Rows<R, F::lanes> saved, sums;
  PerChannel<R, F::lanes> gamma;
  R* gamma_gradient;
  int packs;
  R per_sample;

  explicit GradientMap(const NormalizeBackward& k)
      : dy(F::in(k.dy)),
        x(F::in(k.x)),
        mask(k.mask.data<uint8_t>()),
        saved(k.saved, k.saved.data()),
        sums(k.sums, k.sums.data()),
        gamma(F::per_channel(k.gamma, 1)),
        gamma_gradient(k.gamma_gradient.mutable_data<R>()),
        packs(Extent::of(k.dy).packs),
        per_sample(R{1} / static_cast<R>(k.x.pixels())) {}

  CAFFEINE_HD Coefficients start(int c, bool leads) const {
    const Values inverse = saved.load(kSavedInverseDeviation, c);
    if (leads && gamma_gradient != nullptr) store(gamma_gradient + c, sums.load(1, c) * inverse);
    Coefficients k{gamma.load(c) * inverse};
    if (!x) return k;
    k.mean = saved.load(kSavedMean, c);
    k.slope = k.scale * inverse * (sums.load(1, c) * inverse) * -per_sample;
    k.offset = k.scale * sums.load(0, c) * -per_sample;
    return k;
  }
  CAFFEINE_HD Loaded fetch(int pixel, int c) const {
    Loaded loaded{dy.pack(pixel, c), {}, 0xFF};
    if (x) loaded.x = x.pack(pixel, c);
    if (mask != nullptr) loaded.bits = mask[int64_t{pixel} * packs + c / F::lanes];
    return loaded;
  }
  CAFFEINE_HD static Values apply(const Coefficients& k, const Values& dy, const Values& x) {
    return dy * k.scale + ((x - k.mean) * k.slope + k.offset);
  }
  CAFFEINE_HD static Values apply(const Coefficients& k, const Loaded& loaded) {
    return apply(k, apply_mask(widen(loaded.dy), loaded.bits), widen(loaded.x));
  }
};

}  // namespace caffeine::ops
