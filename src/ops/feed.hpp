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

class FeedOp : public Op {
 public:
  explicit FeedOp(Feeder& feeder) : feeder_(feeder) {}
  std::string name() const override { return "read batch"; }
  Style style() const override { return Style::planar; }
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& /*lowering*/, Operands& /*operands*/) override {}

 private:
  Feeder& feeder_;
};

}  // namespace caffeine::ops
