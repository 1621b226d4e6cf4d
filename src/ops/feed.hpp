#pragma once

#include <array>
#include <memory>

#include "data/batch_reader.hpp"
#include "ops/op.hpp"

namespace caffeine::ops {

// Takes a reader's batches to the device. On a GPU the stored bytes go up on a stream of their own,
// while the step before is still running.
class Feeder {
 public:
  Feeder(const LayerParameter& layer, Device device, uint64_t seed, float scale);
  Feeder(const Feeder&) = delete;
  Feeder& operator=(const Feeder&) = delete;
  ~Feeder();

  data::BatchReader& reader() { return reader_; }
  // The step that writes the next batch; `labels` may be "none".
  Step step(Program& program, const Tensor& data, const Tensor& labels);

 private:
  struct Slot {
    std::shared_ptr<const data::RawBatch> batch;
    std::shared_ptr<void> staging;
    size_t capacity = 0;
    Event uploaded;
    Event consumed;
  };

  const void* upload(Slot& slot, const Stream& consumer);

  data::BatchReader reader_;
  float scale_;
  Blob mean_;
  Stream uploads_;
  std::vector<Slot> slots_;
  size_t batches_ = 0;
};

class SourceOp : public Op {
 public:
  std::string name() const override { return "read batch"; }
  Style style() const final { return Style::planar; }
  void backward(Lowering& /*lowering*/, Operands& /*operands*/) final {}
};

class FeedOp : public SourceOp {
 public:
  explicit FeedOp(Feeder& feeder) : feeder_(feeder) {}
  void forward(Lowering& lowering, Operands& operands) override;

 private:
  Feeder& feeder_;
};

class FeedArraysOp : public SourceOp {
 public:
  explicit FeedArraysOp(data::ArraySource& source) : source_(source) {}
  void forward(Lowering& lowering, Operands& operands) override;

 private:
  data::ArraySource& source_;
};

// Sets each output to one value.
class ConstantsOp : public SourceOp {
 public:
  explicit ConstantsOp(std::vector<double> values) : values_(std::move(values)) {}
  std::string name() const override { return "fill"; }
  void forward(Lowering& lowering, Operands& operands) override;

 private:
  std::vector<double> values_;
};

}  // namespace caffeine::ops
