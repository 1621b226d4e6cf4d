#pragma once

#include "common/program.hpp"

// Each takes the words after its name and returns the exit status.
namespace caffeine::tools {

int check_command(const Arguments& arguments);
int classify_command(const Arguments& arguments);
int convert_command(const Arguments& arguments);
int device_query_command(const Arguments& arguments);
int extract_command(const Arguments& arguments);
int inspect_command(const Arguments& arguments);
int mean_command(const Arguments& arguments);
int test_command(const Arguments& arguments);
int time_command(const Arguments& arguments);
int train_command(const Arguments& arguments);
int upgrade_command(const Arguments& arguments);

// Those of Caffe's programs whose arguments differ from a command's.
int convert_imageset_program(const Arguments& arguments);
int extract_features_program(const Arguments& arguments);
int upgrade_net_binary_program(const Arguments& arguments);
int upgrade_net_text_program(const Arguments& arguments);
int upgrade_solver_program(const Arguments& arguments);

}  // namespace caffeine::tools
