#pragma once

#include <functional>

#include "ops/conv/task.hpp"
#include "runtime/arena.hpp"

namespace caffeine::ops {

// Times ways of doing one task, on a copy of it that has memory of its own and random contents.
class ConvTimer {
 public:
  using Emit = std::function<void(Program&, const ConvTask&)>;

  ConvTimer(const ConvTask& task, const Target& target);
  // Milliseconds a run, without launch cost. Throws what `emit` or its steps throw. A way that is
  // clearly slower than `to_beat` is timed roughly.
  double time(const Emit& emit, double to_beat = 1e9);

 private:
  Target target_;
  Stream stream_;
  std::shared_ptr<Arena> arena_;
  ConvTask task_;
};

}  // namespace caffeine::ops
