#pragma once

#include <string>

#include "caffeine/types.hpp"

namespace caffeine::conformance {

// Runs a case of the working directory, where it may write files. Throws the reason if it fails.
void run_case(const std::string& name, const std::string& kind, const Execution& execution);

}  // namespace caffeine::conformance
