#pragma once

#include "caffeine/solver.hpp"

namespace caffeine::tools {

// Turns SIGINT and SIGHUP into what their flags say, and SIGTERM into a snapshot and a stop.
void catch_signals();
// What the signals since the last call ask for.
SolverAction signalled_action();
bool terminated();

}  // namespace caffeine::tools
