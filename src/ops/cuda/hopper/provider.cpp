// Implicit-GEMM convolutions on Hopper's copy engine and warpgroup tensor cores.
#include "ops/cuda/hopper/arguments.hpp"
#include "ops/cuda/hopper/passes.hpp"

namespace caffeine::ops::hopper {
namespace {

// Keeps the kernels' 32-bit indices, and the grids of the small ones, in range.
constexpr int64_t kMostPixels = 1 << 30;
constexpr int64_t kMostWeights = 1 << 30;
constexpr int64_t kMostChannels = 1 << 20;
constexpr int64_t kMostTaps = 1 << 15;

bool supported(const ConvTask& task, const Target& target) {
  const DType type = task.x.type;
  if (size_of(type) != 2 && !(type == DType::f32 && target.precision == Precision::tf32))
    return false;
  if (target.deterministic && (task.sink.sums || task.sink.moments)) return false;
  for (const Tensor* tensor : {&task.x, &task.y}) {
    if (tensor->count() == 0 || tensor->pixels() > kMostPixels || tensor->pitch > kMostChannels ||
        tensor->channels() / task.groups % kChannelPack != 0) {
      return false;
    }
  }
  if (task.w.count() > kMostWeights || task.groups * task.w.positions() > kMostTaps) return false;
  if (gpu_properties(target.device).major != 9) return false;
  const DeviceScope scope(target.device);
  return kernels_available();
}

std::vector<Candidate> candidates_for(const ConvTask& task, const Target& target) {
  if (!supported(task, target)) return {};
  const int multiprocessors = gpu_properties(target.device).multiprocessors;
  return task.pass == ConvPass::weights ? weights_candidates(task, multiprocessors)
                                        : conv_candidates(task, multiprocessors);
}

std::vector<std::string> options(const ConvTask& task, const Target& target) {
  return tiles::likeliest_names(candidates_for(task, target));
}

void emit(Program& program, const ConvTask& task, const std::string& option) {
  tiles::emit_named(program, candidates_for(task, program.target()), option);
}

const bool registered = register_provider(Device::gpu(), {.name = "hopper",
                                                          .options = options,
                                                          .emit = emit,
                                                          .rank = 8,
                                                          .writes_signs = true,
                                                          .writes_wide_weights = true,
                                                          .pools = true});

}  // namespace
}  // namespace caffeine::ops::hopper
