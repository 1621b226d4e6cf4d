#include "ops/conv/choose.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "core/require.hpp"
#include "ops/conv/choice_cache.hpp"
#include "ops/conv/im2col_gemm.hpp"
#include "ops/conv/timing.hpp"
#include "ops/gradient.hpp"
#include "ops/kernels/copy.hpp"
#include "ops/kernels/normalize.hpp"
#include "ops/kernels/pool.hpp"

namespace caffeine::ops {
namespace {

constexpr size_t kMostOptionsTimed = 6;

// How much of a task is left to passes before and after its kernel.
enum class Split { none, reductions, sink, slices };
constexpr std::array kSplits{Split::none, Split::reductions, Split::sink, Split::slices};

using AddKernel = std::function<void(const ConvTask&)>;

Tensor densified(Program& program, const Tensor& tensor) {
  if (tensor.dense()) return tensor;
  Tensor dense = program.like(tensor);
  program.add(Copy{tensor, {dense}});
  return dense;
}

MaxPool pooling_of(const Sink& sink) {
  const auto window = [&](int axis) {
    return Window{static_cast<int>(sink.tensor.shape[axis]),
                  static_cast<int>(sink.pooled.shape[axis]), 2, 0, Divisor(2)};
  };
  return {window(2), window(3), sink.tensor, sink.pooled, sink.choices, {}, true};
}

void add_split(Program& program, const ConvTask& task, Split split, const AddKernel& add_kernel) {
  if (split == Split::none) return add_kernel(task);
  ConvTask core = task;
  core.sink.pooled = core.sink.choices = {};
  Sink rest = core.sink;
  rest.moments = rest.signs = {};
  if (split == Split::reductions) {
    core.sink.sums = core.sink.partner = core.sink.center = core.sink.moments =
        core.sink.signs = {};
    rest.bias = rest.addend = rest.gate = {};
    rest.relu = false;
    (rest.mask_is_optional ? core.sink.mask : rest.mask) = {};
  } else {
    core.sink = {task.result()};
  }
  if (split == Split::slices) {
    for (Tensor* image : {&core.x, &core.y}) {
      if (image != &core.result()) *image = densified(program, *image);
    }
    if (!core.result().dense()) core.set_result(program.like(core.result()));
  }
  add_kernel(core);
  const Copy finish{core.result(), rest};
  if (finish.stores() || rest.sums) program.add(finish);
  if (task.sink.moments) program.add(Moments{task.result(), task.sink.moments});
  if (task.sink.signs) program.add(Signs{task.result(), task.sink.signs});
  if (task.sink.pooled) program.add(pooling_of(task.sink));
}

// What each distinct split leaves to the kernel.
std::vector<std::pair<Split, ConvTask>> cores_of(const ConvTask& task, const Target& target) {
  std::vector<std::pair<Split, ConvTask>> cores;
  for (const Split split : kSplits) {
    Program unused(target);
    add_split(unused, task, split, [&](const ConvTask& core) {
      if (cores.empty() || describe(cores.back().second) != describe(core))
        cores.emplace_back(split, core);
    });
  }
  return cores;
}

// False, adding nothing, if the option does not work.
bool try_kernel(Program& program, const ConvTask& task, Split split, const Choice& choice) {
  const auto providers = conv_providers(program.target().device);
  const auto provider = std::ranges::find(providers, choice.way, &ConvProvider::name);
  if (provider == providers.end()) return false;
  const size_t steps_before = program.steps().size();
  try {
    add_split(program, task, split, [&](const ConvTask& core) {
      const size_t first = program.steps().size();
      provider->emit(program, core, choice.option);
      for (size_t i = first; i < program.steps().size(); ++i) {
        Step& step = program.steps()[i];
        if (step.flops > 0)
          step.name = fmt::format("{} [{}] {}", choice.way, choice.option, describe(core));
      }
    });
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    VLOG(1) << choice.way << " " << choice.option << ": " << error.what();
    program.keep_steps(steps_before);
    return false;
  }
  return true;
}

bool add_by_rank(Program& program, const ConvTask& task) {
  for (const auto& [split, core] : cores_of(task, program.target())) {
    for (const ConvProvider& provider : conv_providers(program.target().device)) {
      if (!provider.may_take(core)) continue;
      for (const std::string& option : provider.options(core, program.target())) {
        if (try_kernel(program, task, split, {provider.name, option})) return true;
      }
    }
  }
  return false;
}

Choice time_kernels(const ConvTask& task, const Target& target) {
  Choice best;
  std::optional<ConvTimer> timer;
  for (const ConvProvider& provider : conv_providers(target.device)) {
    if (!provider.may_take(task) || (provider.slow_to_build && !best.way.empty())) continue;
    std::vector<std::string> options = provider.options(task, target);
    options.resize(std::min(options.size(), kMostOptionsTimed));
    for (const std::string& option : options) {
      if (!timer) timer.emplace(task, target);
      try {
        const double ms = timer->time(
            [&](Program& program, const ConvTask& copy) { provider.emit(program, copy, option); },
            best.way.empty() ? HUGE_VAL : best.ms);
        VLOG(2) << describe(task) << ": " << provider.name << " [" << option << "] " << ms << " ms";
        if (best.way.empty() || ms < best.ms) best = {provider.name, option, ms};
      } catch (const OutOfMemory&) {
        throw;
      } catch (const Error& error) {
        VLOG(1) << provider.name << " " << option << ": " << error.what();
        Stream(target.device).synchronize();  // throws if the GPU itself has failed
      }
    }
  }
  return best;
}

// What is remembered, or else, if the target allows timing, what `measure` finds.
std::optional<Choice> cached(const Target& target, const std::string& key,
                             const std::function<Choice()>& measure) {
  std::optional<Choice> choice = recall_choice(target, key);
  if (!choice && target.times_kernels) remember_choice(target, key, choice.emplace(measure()));
  return choice;
}

bool add_by_timing(Program& program, const ConvTask& task) {
  const Target& target = program.target();
  std::optional<ConvTimer> timer;
  std::optional<std::pair<Split, Choice>> best;
  for (const auto& entry : cores_of(task, target)) {
    const Split split = entry.first;
    const ConvTask& core = entry.second;
    std::optional<Choice> choice =
        cached(target, describe(core), [&] { return time_kernels(core, target); });
    if (!choice) return false;
    if (choice->way.empty() || (best && choice->ms >= best->second.ms)) continue;
    if (split != Split::none) {
      const auto key = fmt::format("split {} of {}", static_cast<int>(split), describe(task));
      const std::optional<Choice> passes = cached(target, key, [&] {
        if (!timer) timer.emplace(task, target);
        return Choice{"passes", "", timer->time([&](Program& trial, const ConvTask& copy) {
                        add_split(trial, copy, split, [](const ConvTask& /*core*/) {});
                      })};
      });
      if (!passes) return false;
      choice->ms += passes->ms;
    }
    if (!best || choice->ms < best->second.ms) best = {split, *choice};
  }
  return best && try_kernel(program, task, best->first, best->second);
}

}  // namespace

void add_convolution(Program& program, const ConvTask& task) {
  const Target& target = program.target();
  const DeviceScope scope(target.device);
  if (target.tuned && task.x.channels_last()) {
    try {
      if (target.device.is_gpu() && !target.deterministic && add_by_timing(program, task)) return;
    } catch (const OutOfMemory&) {
      VLOG(1) << "no memory to time " << describe(task);  // the plan will say what would fit
    }
    if (add_by_rank(program, task)) return;
  }
  add_split(program, task, Split::sink,
            [&](const ConvTask& core) { add_im2col_gemm(program, core); });
}

void add_pointwise(Program& program, ConvPass pass, const Tensor& from, const Tensor& w,
                   const Sink& to) {
  ConvTask task = pass == ConvPass::forward ? pointwise_task(pass, from, w, to.tensor)
                                            : pointwise_task(pass, to.tensor, w, from);
  task.sink = to.viewed(&Tensor::padded);
  add_convolution(program, task);
}

}  // namespace caffeine::ops
