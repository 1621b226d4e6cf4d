#pragma once

#include <map>
#include <random>
#include <string>
#include <vector>

#include "caffeine/net.hpp"

namespace caffeine::test {

using Values = std::vector<double>;

Values normal_values(int64_t count, uint64_t seed, double mean = 0, double deviation = 1);

// A TRAIN net unless the text has a state of its own. The seed is fixed unless the options set it.
std::unique_ptr<Net> make_net(const std::string& text, NetOptions options = {});
NetOptions fused(const Execution& execution);
// Makes a new net use the fusions that pay only on large tensors.
void fuse_eagerly(Net& net);

// Gives inputs normal values, or valid labels. All are exact in every precision's Blobs.
void fill_inputs(Net& net, uint64_t seed = 1);
// Moves every parameter off its default, and gives BatchNorm statistics.
void perturb_parameters(Net& net, uint64_t seed = 2);

// The conformance tolerance: max |got - want| over 1e-4 max |want| + 1e-5, so 1 is the limit.
double conformance_error(const Values& got, const Values& want);
double relative_error(const Values& got, const Values& want);  // in the L2 norm

// What a forward and backward pass gives, by name: the loss, outputs, and the diffs of the
// parameters and inputs. With `inner`, also the data and diffs of every other blob.
std::map<std::string, Values> pass_results(Net& net, bool inner = false);
// The parameters after some steps of SGD with momentum and weight decay.
std::map<std::string, Values> trained_parameters(Net& net, int steps,
                                                 const std::string& solver = "");

void expect_conformant(const std::map<std::string, Values>& got,
                       const std::map<std::string, Values>& want);
// The parameters' diffs from pass_results(), end to end.
Values all_gradients(const std::map<std::string, Values>& results);

std::string source_path(const std::string& relative);

}  // namespace caffeine::test
