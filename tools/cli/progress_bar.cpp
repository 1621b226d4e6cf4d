#include "cli/progress_bar.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

namespace caffeine::tools {

ProgressBar::ProgressBar(int total)
    : total_(std::max(total, 1)), on_terminal_(isatty(STDERR_FILENO)) {}

void ProgressBar::start(int iteration) {
  first_ = shown_ = iteration;
  started_ = std::chrono::steady_clock::now();
}

void ProgressBar::show(const SolverProgress& progress) {
  constexpr int kWidth = 20;
  const auto share = [&](int64_t iteration, int parts) { return iteration * parts / total_; };
  const int done = progress.iteration;
  if (on_terminal_ ? done != shown_ : share(done, 10) != share(shown_, 10)) {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - started_;
    const double speed = (done - first_) / elapsed.count();
    const auto left = static_cast<int64_t>((total_ - done) / speed);
    const std::string line =
        fmt::format("{:3}% |{:<{}}| {}/{}  loss {:.4f}  {:.0f} it/s  {}:{:02} left",
                    share(done, 100), std::string(share(done, kWidth), '#'), kWidth, done, total_,
                    progress.loss, speed, left / 60, left % 60);
    // Wrapping is off while it is drawn, so a narrow terminal cuts the line.
    fmt::print(stderr, fmt::runtime(on_terminal_ ? "\r\033[K\033[?7l{}\033[?7h" : "{}\n"), line);
    line_open_ = on_terminal_;
    shown_ = done;
  }
  if (progress.before_log) end_line();
}

void ProgressBar::end_line() {
  if (line_open_) fmt::print(stderr, "\n");
  line_open_ = false;
}

}  // namespace caffeine::tools
