#pragma once

#include <string>
#include <vector>

#include "caffeine/net.hpp"

// What is logged about a net, and checked, before its first iteration.
namespace caffeine {

// "GPU 0 (NVIDIA H100), bf16, tuned plan, seed 7"
std::string describe(const Execution& execution);
void log_shapes(const Net& net);

// Loads the files in order. Returns the layers with parameters that none of them names.
std::vector<std::string> load_weights(Net& net, const std::vector<std::string>& files);
// "\"a\", \"b\""
std::string quoted_names(const std::vector<std::string>& names);

// True for a BatchNorm layer that has neither seen a batch nor been given statistics.
bool lacks_statistics(const Layer& layer);
// Warns of each layer that normalises single values, and so gives only zeros.
void warn_of_lone_values(const Net& net);
// Throws if training cannot work with the weights as they are, and warns if it is unlikely to.
void check_trainable(const Net& net);

}  // namespace caffeine
