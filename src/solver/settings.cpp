#include "solver/settings.hpp"

#include <fmt/format.h>
#include <glog/logging.h>

#include <algorithm>
#include <cmath>

#include "core/require.hpp"

namespace caffeine {
namespace {

// `names` are in the order of the enum.
template <class Enum>
Enum choice(const char* field, const std::string& given, std::initializer_list<const char*> names) {
  const auto* found = std::find(names.begin(), names.end(), given);
  require(found != names.end(), "{} is \"{}\"; expected one of {}", field, given,
          fmt::join(names, ", "));
  return static_cast<Enum>(found - names.begin());
}

double finite(const char* field, float value) {
  require(std::isfinite(value), "{} is {}; expected a finite number", field, value);
  return value;
}

double decay(const char* field, float value) {
  require(value >= 0 && value < 1, "{} is {}; expected at least 0 and below 1", field, value);
  return value;
}

}  // namespace

ops::Schedule schedule_of(const SolverParameter& param) {
  using Policy = ops::Schedule::Policy;
  const std::string& name = param.lr_policy();
  const auto policy = choice<Policy>(
      "lr_policy", name, {"fixed", "step", "exp", "inv", "multistep", "poly", "sigmoid", "cosine"});
  require(policy != Policy::step || param.stepsize() > 0,
          "lr_policy \"step\" needs a stepsize above 0");
  require((policy != Policy::poly && policy != Policy::cosine) || param.max_iter() > 0,
          "lr_policy \"{}\" needs a max_iter above 0", name);
  const bool decays_by_gamma =
      policy == Policy::step || policy == Policy::exp || policy == Policy::multistep;
  require(!decays_by_gamma || param.has_gamma(), "lr_policy \"{}\" needs gamma", name);
  require(param.warmup_iter() >= 0, "warmup_iter is {}; expected at least 0", param.warmup_iter());
  require(param.warmup_iter() > 0 || param.warmup_start_lr() == 0,
          "warmup_start_lr needs a warmup_iter above 0");
  return {.policy = policy,
          .base = finite("base_lr", param.base_lr()),
          .gamma = finite("gamma", param.gamma()),
          .power = finite("power", param.power()),
          .stepsize = param.stepsize(),
          .max_iter = param.max_iter(),
          .stepvalue_count = param.stepvalue_size(),
          .warmup_iter = param.warmup_iter(),
          .warmup_start = finite("warmup_start_lr", param.warmup_start_lr())};
}

ops::Rule rule_of(const SolverParameter& param) {
  using Kind = ops::Rule::Kind;
  ops::Rule rule{
      .kind = choice<Kind>("type", param.type(),
                           {"SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam", "AdamW"}),
      .momentum = finite("momentum", param.momentum()),
      .delta = finite("delta", param.delta()),
      .weight_decay = finite("weight_decay", param.weight_decay()),
      .l1 = choice<bool>("regularization_type", param.regularization_type(), {"L2", "L1"})};
  if (rule.kind == Kind::sgd || rule.kind == Kind::nesterov) return rule;
  require(rule.delta >= 0, "delta is {}; expected at least 0", param.delta());
  if (rule.histories() == 1) {
    require(rule.momentum == 0, "momentum is {}, but {} has none; remove the field",
            param.momentum(), param.type());
    rule.squares_decay = rule.kind == Kind::adagrad ? 1 : decay("rms_decay", param.rms_decay());
    return rule;
  }
  rule.momentum = decay("momentum", param.momentum());
  rule.squares_decay = rule.is_adam() ? decay("momentum2", param.momentum2()) : rule.momentum;
  LOG_IF(WARNING, !param.has_momentum())
      << "momentum is not set, so " << param.type() << " uses 0; 0.9 is usual";
  return rule;
}

}  // namespace caffeine
