#pragma once

#include "caffeine/proto.hpp"
#include "ops/kernels/update.hpp"

// A solver's fields as the kernels take them. Both refuse values that they cannot honour.
namespace caffeine {

ops::Schedule schedule_of(const SolverParameter& param);
ops::Rule rule_of(const SolverParameter& param);

}  // namespace caffeine
