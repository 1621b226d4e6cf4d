#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "caffeine/blob.hpp"

namespace caffeine::data {

// What a data layer reads. The seed and the number of records handed out fix all later batches.
class Source {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  virtual uint64_t records_read() const = 0;
  virtual void seek(uint64_t records_read, uint64_t seed) = 0;
  // In one pass over the data; nothing if records are made up or drawn at random.
  virtual std::optional<int64_t> record_count() const = 0;
};

// A source whose batches are finished on the host, as one array for each top.
class ArraySource : public Source {
 public:
  ArraySource(std::vector<Shape> shapes, uint64_t seed) : shapes_(std::move(shapes)), seed_(seed) {}

  const std::vector<Shape>& shapes() const { return shapes_; }
  // The Blobs have those shapes.
  void next(const Blobs& batch) {
    fill(batch, position_, seed_);
    position_ += shapes_[0].empty() ? 1 : shapes_[0][0];
  }

  uint64_t records_read() const final { return position_; }
  void seek(uint64_t records_read, uint64_t seed) final {
    position_ = records_read;
    seed_ = seed;
  }

 private:
  virtual void fill(const Blobs& batch, uint64_t position, uint64_t seed) = 0;

  std::vector<Shape> shapes_;
  uint64_t position_ = 0;
  uint64_t seed_;
};

}  // namespace caffeine::data
