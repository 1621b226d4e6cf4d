#include "ops/conv/timing.hpp"

#include <algorithm>

#include "ops/kernels/copy.hpp"
#include "runtime/executor.hpp"

namespace caffeine::ops {

ConvTimer::ConvTimer(const ConvTask& task, const Target& target)
    : target_(target),
      stream_(target.device),
      arena_(std::make_shared<Arena>(target.device)),
      task_(task) {
  Program filling(target);
  Sink& sink = task_.sink;
  for (Tensor* tensor :
       {&task_.x, &task_.w, &task_.y, &sink.bias, &sink.addend, &sink.gate, &sink.mask, &sink.sums,
        &sink.partner, &sink.center, &sink.moments, &sink.signs, &sink.pooled, &sink.choices}) {
    if (!*tensor) continue;
    tensor->offset = 0;
    tensor->buffer =
        std::make_shared<Buffer>(Buffer{.bytes = tensor->span() * size_of(tensor->type)});
    filling.add(FillRandom{filling.persistent(*tensor)});
  }
  sink.tensor = task_.result();
  Executor(std::move(filling), stream_, arena_).run();
}

double ConvTimer::time(const Emit& emit, double to_beat) {
  constexpr double kMsAnOption = 0.5;
  constexpr double kSlowStartMs = 0.004;  // of a chain of dependent launches, over two runs
  Program program(target_);
  emit(program, task_);
  Executor executor(std::move(program), stream_, arena_);
  const double rough = executor.time_runs(2);
  if (rough > 1.3 * to_beat + kSlowStartMs) return rough;
  return executor.time_runs(static_cast<int>(std::clamp(kMsAnOption / rough, 3.0, 20.0)));
}

}  // namespace caffeine::ops
