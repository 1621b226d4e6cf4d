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

// The less common functions share one kernel, since each further one would take seconds to compile.
struct Curve {
  enum class Kind {
    magnitude,
    softplus,
    clip,       // to [a, b]
    elu,        // a (exp(x) - 1) below 0
    exp,        // of a x + b
    log,        // of a x + b, times c
    swish,      // x sigmoid(a x)
    threshold,  // x > a
  };
  static constexpr bool from_output = false;
  const char* name;
  Kind kind;
  double a = 0;
  double b = 0;
  double c = 0;

  template <class R>
  CAFFEINE_HD R value(R x) const {
    const auto p = static_cast<R>(a);
    const auto q = static_cast<R>(b);
    switch (kind) {
      case Kind::magnitude: return std::abs(x);
      case Kind::softplus: return (x > 0 ? x : 0) + std::log1p(std::exp(-std::abs(x)));
      case Kind::clip: return x < p ? p : x > q ? q : x;
      case Kind::elu: return x > 0 ? x : p * std::expm1(x);
      case Kind::exp: return std::exp(p * x + q);
      case Kind::log: return static_cast<R>(c) * std::log(p * x + q);
      case Kind::swish: return x * Sigmoid().value(p * x);
      case Kind::threshold: break;
    }
    return x > p ? 1 : 0;
  }
  template <class R>
  CAFFEINE_HD R derivative(R x) const {
    const auto p = static_cast<R>(a);
    const auto q = static_cast<R>(b);
    switch (kind) {
      case Kind::magnitude: return (x > 0 ? 1 : 0) - (x < 0 ? 1 : 0);
      case Kind::softplus: return Sigmoid().value(x);
      case Kind::clip: return x >= p && x <= q ? 1 : 0;
      case Kind::elu: return x > 0 ? 1 : p * std::exp(x);
      case Kind::exp: return p * std::exp(p * x + q);
      case Kind::log: return static_cast<R>(c) * p / (p * x + q);
      case Kind::swish: {
        const R gate = Sigmoid().value(p * x);
        return gate + p * x * Sigmoid().derivative(gate);
      }
      case Kind::threshold: break;
    }
    return 0;
  }
};

using Activation = std::variant<Relu, Sigmoid, Tanh, Power, Curve>;

}  // namespace caffeine::ops
