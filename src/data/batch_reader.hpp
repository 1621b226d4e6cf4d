#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "caffeine/proto.hpp"
#include "caffeine/types.hpp"
#include "data/batch_layout.hpp"
#include "data/source.hpp"

namespace caffeine::data {

struct RawBatch {
  const void* bytes = nullptr;  // laid out as batch_layout.hpp says
  size_t size = 0;
};

// What is subtracted from each pixel: nothing, one value a channel (height and width are 1), or an
// image of the records' size, cropped with them.
struct Mean {
  std::vector<float> values;
  int64_t height = 1;
  int64_t width = 1;
};

// Reads for a Data, ImageData or WindowData layer, on a thread of its own. It decodes
// records and chooses crops and mirrors; applying them, the mean and the scale is a kernel's work.
class BatchReader : public Source {
 public:
  // Buffers are pinned if `device` is a GPU. The thread starts at the first next().
  BatchReader(const LayerParameter& layer, Device device, uint64_t seed);
  ~BatchReader() override;

  const Shape& shape() const;  // of a batch after cropping
  const Mean& mean() const;
  Framing framing() const;
  std::optional<int64_t> record_count() const override;

  // Throws what the thread met, at the batch where it met it. The buffer is reused once the pointer
  // is released; the caller may hold three at a time, and may release them after the reader's end.
  std::shared_ptr<const RawBatch> next();

  // Records handed out by next(), whatever has been prefetched. Together with the seed this fixes
  // all later batches, rand_skip, crops and mirrors included.
  uint64_t records_read() const override;
  void seek(uint64_t records_read, uint64_t seed) override;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace caffeine::data
