#include "ops/lowering.hpp"

#include <algorithm>

#include "ops/kernels/pass.hpp"
#include "ops/kernels/weights.hpp"

namespace caffeine::ops {

Lowering::Lowering(Program& program, const Blob& status, const Blob& random)
    : program_(program), status_(program.data_of(status)), random_(program.data_of(random)) {}

Tensor Lowering::random() {
  if (program_.cursor.stage == Stage::forward && !std::exchange(counts_passes_, true)) {
    program_.add(CountPass{random_});
  }
  return random_;
}

Tensor Lowering::working_copy(const Parameter& weights, const PackedWeights& wanted) {
  const Tensor& master = weights.data;
  Tensor copy = wanted.tensor;
  if (wanted.packing.in_order() && copy.type == master.type &&
      copy.buffer->bytes == master.bytes()) {
    copy.buffer = master.buffer;
    return copy;
  }
  // Persistent, so that its padding stays zero.
  const Step pack = step_for(PackWeights{master, wanted.packing, program_.persistent(copy)});
  if (master.buffer->constant || !maintained_.try_emplace(master.buffer.get(), wanted).second) {
    program_.derive(pack);
    return copy;
  }
  // From now on the update writes it, so packing is needed only after someone else's change.
  const Stage stage = std::exchange(program_.cursor.stage, Stage::prepare);
  program_.add(pack);
  program_.cursor.stage = stage;
  return copy;
}

PackedWeights Lowering::maintained_copy(const Tensor& weights) const {
  const auto found = maintained_.find(weights.buffer.get());
  return found == maintained_.end() ? PackedWeights{} : found->second;
}

void Lowering::finish_forward() {
  const OffCriticalPath scope(program_);
  UpdateRunningStatistics update{.status = status_};
  const auto flush = [&] {
    if (!update.layers.empty()) program_.add(update);
    update.layers.clear();
  };
  for (const auto& entry : statistics_) {
    const bool shared = std::ranges::any_of(update.layers, [&](const auto& other) {
      return other.mean_sum.buffer == entry.mean_sum.buffer ||
             other.factor.buffer == entry.factor.buffer ||
             other.variance_sum.buffer == entry.variance_sum.buffer;
    });
    if (shared || update.layers.size() == UpdateRunningStatistics::kMostLayers) flush();
    update.layers.push_back(entry);
  }
  flush();
}

void Lowering::accumulate(const PackedWeights& gradient, const Tensor& total,
                          const Tensor& divisor) {
  const OffCriticalPath scope(program_);
  program_.add(UnpackWeights{gradient.tensor, gradient.packing, total, true, divisor});
}

}  // namespace caffeine::ops
