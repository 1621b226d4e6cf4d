#pragma once

#include "common/program.hpp"

// Each takes the words after its name and returns the exit status.
namespace caffeine::tools {

int check_command(const Arguments& arguments);
int convert_command(const Arguments& arguments);
int device_query_command(const Arguments& arguments);
int inspect_command(const Arguments& arguments);
int test_command(const Arguments& arguments);
int time_command(const Arguments& arguments);
int train_command(const Arguments& arguments);

}  // namespace caffeine::tools
