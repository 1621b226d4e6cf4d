#pragma once

#include <chrono>

#include "caffeine/solver.hpp"

namespace caffeine::tools {

// On a terminal, one line of stderr that is redrawn; elsewhere, a new line for each tenth.
class ProgressBar {
 public:
  explicit ProgressBar(int total);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { end_line(); }

  void start(int iteration);
  void show(const SolverProgress& progress);

 private:
  void end_line();

  int total_;
  bool on_terminal_;
  bool line_open_ = false;
  int first_ = 0;
  int shown_ = 0;
  std::chrono::steady_clock::time_point started_;
};

}  // namespace caffeine::tools
