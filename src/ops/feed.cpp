#include "ops/feed.hpp"

#include <glog/logging.h>

#include <algorithm>

#include "caffeine/error.hpp"
#include "core/allocator.hpp"
#include "ops/kernels/copy.hpp"
#include "ops/kernels/pass.hpp"

namespace caffeine::ops {

Feeder::Feeder(const LayerParameter& layer, Device device, uint64_t seed, float scale)
    : reader_(layer, device, seed), scale_(scale), uploads_(device, Stream::Kind::independent) {
  const data::Mean& mean = reader_.mean();
  mean_.Reshape({std::ssize(mean.values)});
  std::ranges::copy(mean.values, mean_.mutable_cpu_data());
  for (int i = 0; i < 2; ++i)
    slots_.push_back({.uploaded = Event(device), .consumed = Event(device)});
}

Feeder::~Feeder() {
  try {
    uploads_.synchronize();
  } catch (const Error& error) {
    LOG(WARNING) << error.what();
  }
}

const void* Feeder::upload(Slot& slot, const Stream& consumer) {
  const data::RawBatch& batch = *slot.batch;
  if (batch.size > slot.capacity) {
    slot.consumed.synchronize();
    slot.staging = allocate(consumer.device(), batch.size);
    slot.capacity = batch.size;
  }
  slot.consumed.block(uploads_);
  uploads_.copy(slot.staging.get(), batch.bytes, batch.size);
  slot.uploaded.record(uploads_);
  slot.uploaded.block(consumer);
  return slot.staging.get();
}

Step Feeder::step(Program& program, const Tensor& data, const Tensor& labels) {
  const Tensor mean = mean_.count() > 0 ? program.data_of(mean_) : Tensor{};
  const auto run = [=, this](const Stream& stream) {
    Slot& slot = slots_[batches_++ % slots_.size()];
    slot.uploaded.synchronize();  // before the reader gets that buffer back
    slot.batch = nullptr;
    slot.batch = reader_.next();
    const void* raw = stream.device().is_gpu() ? upload(slot, stream) : slot.batch->bytes;
    launch_on(stream, TransformBatch{raw, mean, scale_, data, labels, reader_.framing()});
    slot.consumed.record(stream);
  };
  return {.name = "read batch", .access = {{mean}, {data, labels}}, .run = run, .on_host = true};
}

void FeedOp::forward(Lowering& lowering, Operands& operands) {
  const Tensor labels = operands.outputs.size() > 1 ? operands.outputs[1] : Tensor{};
  lowering.program().add(feeder_.step(lowering.program(), operands.outputs[0], labels));
}

void FeedArraysOp::forward(Lowering& lowering, Operands& operands) {
  const std::vector<Tensor> outputs = operands.outputs;
  // Not pinned, so a copy to a GPU is done with them when its call returns.
  const auto arrays = std::make_shared<std::vector<Blob>>();
  for (const Tensor& output : outputs) arrays->emplace_back(output.shape, output.type);
  const auto run = [=, &source = source_](const Stream& stream) {
    Blobs batch;
    for (Blob& array : *arrays) batch.push_back(&array);
    source.next(batch);
    for (size_t i = 0; i < outputs.size(); ++i) {
      stream.copy(outputs[i].mutable_data(), batch[i]->data().read(Device::cpu()),
                  outputs[i].bytes());
    }
  };
  lowering.program().add({.name = name(), .access = {{}, outputs}, .run = run, .on_host = true});
}

void ConstantsOp::forward(Lowering& lowering, Operands& operands) {
  for (size_t i = 0; i < values_.size(); ++i) {
    lowering.program().add(FillConstant{operands.outputs[i], values_[i]});
  }
}

}  // namespace caffeine::ops
