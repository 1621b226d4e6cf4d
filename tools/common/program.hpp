#pragma once

#include <string>
#include <vector>

namespace caffeine::tools {

using Arguments = std::vector<std::string>;

// Parses the flags, sets up the log and calls `run` with the other arguments. Returns its exit
// status; an exception becomes one E line and status 1.
int run_program(int argc, char** argv, const char* usage, int (*run)(const Arguments&));

void require_arguments(const Arguments& arguments, int fewest, int most, const char* expected);

// Whether the command line named the flag.
bool given(const char* flag);

}  // namespace caffeine::tools
