#pragma once

#include <cmath>
#include <numbers>

#include "core/portable.hpp"

namespace caffeine::ops {

// A solver's counters, on the device.
struct Clock {
  double loss_scale = 1;  // first, so that it can be read as a lone double
  double rate = 0;
  double loss_sum = 0;  // over the passes of this step
  double gradient_norm = 0;
  double gradient_factor = 1;  // undoes loss scaling and iter_size, and clips
  double bias_correction = 1;  // Adam's, for averages that started at 0
  int32_t iteration = 0;
  int32_t current_step = 0;
  int32_t losses_recorded = 0;
  int32_t steps_since_overflow = 0;
  int32_t skips_update = 0;
};

// The learning rate at each iteration.
struct Schedule {
  enum class Policy { fixed, step, exp, inv, multistep, poly, sigmoid, cosine };

  Policy policy = Policy::fixed;
  double base = 0;
  double gamma = 0;
  double power = 0;
  int stepsize = 0;
  int max_iter = 0;
  int stepvalue_count = 0;
  int warmup_iter = 0;
  double warmup_start = 0;

  // Also advances the clock's current_step.
  CAFFEINE_HD double rate(Clock& clock, const int32_t* stepvalues) const {
    const double planned = policy_rate(clock, stepvalues);
    if (clock.iteration >= warmup_iter) return planned;
    return warmup_start + (base - warmup_start) * clock.iteration / warmup_iter;
  }

  CAFFEINE_HD double policy_rate(Clock& clock, const int32_t* stepvalues) const {
    const double iteration = clock.iteration;
    switch (policy) {
      case Policy::fixed: return base;
      case Policy::step:
        clock.current_step = clock.iteration / stepsize;
        return base * std::pow(gamma, static_cast<double>(clock.current_step));
      case Policy::exp: return base * std::pow(gamma, iteration);
      case Policy::inv: return base * std::pow(1 + gamma * iteration, -power);
      case Policy::multistep:
        if (clock.current_step < stepvalue_count &&
            clock.iteration >= stepvalues[clock.current_step]) {
          ++clock.current_step;
        }
        return base * std::pow(gamma, static_cast<double>(clock.current_step));
      case Policy::poly: return base * std::pow(std::fmax(1 - iteration / max_iter, 0.0), power);
      case Policy::sigmoid: return base / (1 + std::exp(-gamma * (iteration - stepsize)));
      case Policy::cosine:
        return base * (1 + std::cos(std::numbers::pi * std::fmin(iteration / max_iter, 1.0))) / 2;
    }
    return base;
  }
};

}  // namespace caffeine::ops
