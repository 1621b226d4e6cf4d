#pragma once

#include <string>
#include <vector>

#include "caffeine/io.hpp"

namespace caffeine {

// The nets that a solver names, each with its state. `file` is the solver's own.
NetDefinition train_net_of(const SolverParameter& solver, const std::string& file);
// In the order of test_iter: test_net_param, test_net, then the shared net for each entry left.
std::vector<NetDefinition> test_nets_of(const SolverParameter& solver, const std::string& file);

// The entries of a comma list, without empty ones.
std::vector<std::string> split_list(const std::string& list);

}  // namespace caffeine
