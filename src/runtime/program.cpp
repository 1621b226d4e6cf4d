#include "runtime/program.hpp"

#include <algorithm>

#include "core/allocator.hpp"
#include "core/portable.hpp"
#include "core/require.hpp"

namespace caffeine {

Target Target::of(const Execution& execution) {
  const Precision precision = execution.effective_precision();
  require_device(execution.device);
  require(
      execution.device.is_gpu() || (precision != Precision::tf32 && precision != Precision::fp16),
      "precision {} needs a GPU; the CPU has fp64, fp32 and bf16", to_string(precision));
  return {execution.device, precision, execution.plan == PlanKind::tuned, execution.deterministic};
}

DType Target::storage() const {
  if (precision == Precision::bf16) return DType::bf16;
  return precision == Precision::fp16 ? DType::f16 : wide();
}

Tensor Program::workspace(size_t bytes) const {
  if (bytes == 0) return {};
  Tensor scratch = temporary({static_cast<int64_t>(bytes)}, {DType::u8});
  scratch.buffer->scratch = true;
  return scratch;
}

// A stage's zeroed tensors are parts of one buffer, which one step clears.
Tensor Program::zeroed(const Shape& shape, DType type) {
  if (!clearing_steps_.contains(cursor.stage)) {
    const Tensor all = temporary({0}, {DType::u8});
    clearing_steps_[cursor.stage] = steps_.size();
    add({"clear sums", {.writes = {all}}, [all](const Stream& stream) {
           stream.fill_zero(all.mutable_data(), all.buffer->bytes);
         }});
  }
  Tensor& all = steps_[clearing_steps_[cursor.stage]].access.writes.front();
  Tensor part = temporary(shape, {type});
  part.buffer = all.buffer;
  part.offset = static_cast<int64_t>(all.buffer->bytes / size_of(type));
  all.buffer->bytes += round_up(static_cast<int64_t>(part.bytes()), kAlignment);
  all.shape[0] = static_cast<int64_t>(all.buffer->bytes);
  return part;
}

Tensor Program::persistent(Tensor tensor) const {
  Buffer& buffer = *tensor.buffer;
  if (buffer.in_arena()) {
    buffer.memory = allocate(target_.device, buffer.bytes);
    buffer.address = buffer.memory.get();
    fill_zero(target_.device, buffer.address, buffer.bytes);
  }
  return tensor;
}

Tensor Program::bind(const Blob& blob, const Blob::Storage& storage) {
  Tensor& tensor = bound_[&storage];
  if (!tensor) {
    tensor = temporary(blob.shape(), {blob.type()});
    tensor.buffer->storage = &storage;
  }
  return tensor;
}

void Program::add(Step step) {
  for (auto* tensors : {&step.access.reads, &step.access.writes}) {
    std::erase_if(*tensors, [](const Tensor& tensor) { return !tensor; });
  }
  step.stage = cursor.stage;
  step.layer = cursor.layer;
  step.urgent = cursor.urgent;
  steps_.push_back(std::move(step));
}

void Program::keep_steps(size_t count) {
  steps_.resize(count);
  std::erase_if(clearing_steps_, [&](const auto& entry) { return entry.second >= count; });
}

void Program::derive(Step step) {
  add(std::move(step));
  Step& added = steps_.back();
  if (!std::ranges::all_of(added.access.reads,
                           [](const Tensor& t) { return t.buffer->constant; })) {
    return;
  }
  added.stage = Stage::prepare;
  for (const Tensor& result : added.access.writes) persistent(result).buffer->constant = true;
}

}  // namespace caffeine
