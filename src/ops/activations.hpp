#pragma once

#include <cmath>
#include <variant>

#include "core/portable.hpp"

// The maths of the element-wise layers. derivative() takes the input, or the output if
// `from_output`, so that only one of the two is kept for Backward.
namespace caffeine::ops {

struct Relu {
  static constexpr const char* name = "ReLU";
  static constexpr bool from_output = false;
  float slope = 0;

  template <class R>
  CAFFEINE_HD R value(R x) const {
    if (x >= 0) return x;
    return slope == 0 && x < 0 ? 0 : slope * x;
  }
  template <class R>
  CAFFEINE_HD R derivative(R x) const {
    return x > 0 ? 1 : slope;
  }
};

struct Sigmoid {
  static constexpr const char* name = "sigmoid";
  static constexpr bool from_output = true;

  template <class R>
  CAFFEINE_HD R value(R x) const {
    return 1 / (1 + std::exp(-x));
  }
  template <class R>
  CAFFEINE_HD R derivative(R y) const {
    return y * (1 - y);
  }
};

struct Tanh {
  static constexpr const char* name = "tanh";
  static constexpr bool from_output = true;

  template <class R>
  CAFFEINE_HD R value(R x) const {
    return std::tanh(x);
  }
  template <class R>
  CAFFEINE_HD R derivative(R y) const {
    return 1 - y * y;
  }
};

// (shift + scale x) ^ power
struct Power {
  static constexpr const char* name = "power";
  static constexpr bool from_output = false;
  float power = 1;
  float scale = 1;
  float shift = 0;

  template <class R>
  CAFFEINE_HD static R raise(R base, R exponent) {
    if (exponent == 0) return 1;
    if (exponent == 1) return base;
    return exponent == 2 ? base * base : std::pow(base, exponent);
  }
  template <class R>
  CAFFEINE_HD R value(R x) const {
    return raise<R>(shift + scale * x, power);
  }
  template <class R>
  CAFFEINE_HD R derivative(R x) const {
    const R factor = R{power} * scale;
    return factor == 0 ? 0 : factor * raise<R>(shift + scale * x, R{power} - 1);
  }
};

using Activation = std::variant<Relu, Sigmoid, Tanh, Power>;

}  // namespace caffeine::ops
