#pragma once

#include <gflags/gflags.h>

#include "caffeine/net.hpp"

DECLARE_string(weights);
DECLARE_int32(level);
DECLARE_string(stage);
DECLARE_bool(update);

// The flags that several commands share, and the net that they describe.
namespace caffeine::tools {

Phase phase_from_flags();
int iterations_from_flags();
// --model, with --level, --stage and --batch applied.
NetDefinition model_from_flags(Phase phase);
// Keeps only inputs and outputs, which leaves the plan free to fuse.
NetOptions net_options_from_flags(Phase phase);
// The SGD of --update.
SolverParameter update_rule();
// Loads --weights, which must leave out no layer that has parameters.
void load_all_weights(Net& net);
// The command line has no way to fill an Input layer.
void warn_of_inputs(const Net& net);

}  // namespace caffeine::tools
