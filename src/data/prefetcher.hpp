#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "caffeine/device.hpp"
#include "data/batch_reader.hpp"

namespace caffeine::data {

// The memory of one batch, pinned if the device is a GPU.
class BatchBuffer {
 public:
  BatchBuffer(Device device, size_t bytes);

  uint8_t* resize(size_t bytes);  // drops the contents
  const RawBatch& batch() const { return batch_; }

 private:
  Device device_;
  size_t capacity_;
  std::shared_ptr<void> memory_;
  RawBatch batch_;
};

// Fills buffers on a thread of its own, ahead of their use.
class Prefetcher {
 public:
  // At least `depth` batches, of about `bytes` each, can wait while the caller holds three.
  Prefetcher(Device device, size_t bytes, size_t depth, std::function<void(BatchBuffer&)> fill);
  ~Prefetcher();

  // After the last good batch, every call throws what `fill` threw.
  std::shared_ptr<const RawBatch> next();

 private:
  class Queue;
  std::shared_ptr<Queue> queue_;  // batches that are out keep it alive
  std::thread thread_;
};

}  // namespace caffeine::data
