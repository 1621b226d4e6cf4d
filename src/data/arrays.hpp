#pragma once

#include <array>

#include "caffeine/proto.hpp"
#include "data/source.hpp"

// The sources that read no file.
namespace caffeine::data {

// DummyData's: fillers run anew for each batch.
class FilledArrays : public ArraySource {
 public:
  FilledArrays(const caffe::DummyDataParameter& param, int tops, uint64_t seed);

  // The value of each array, if every filler is a constant one.
  std::optional<std::vector<double>> constants() const;
  std::optional<int64_t> record_count() const override { return std::nullopt; }

 private:
  void fill(const Blobs& batch, uint64_t position, uint64_t seed) override;

  std::vector<FillerParameter> fillers_;
};

// MemoryData's: the caller's records and labels, in order, wrapping at the end.
class GivenArrays : public ArraySource {
 public:
  GivenArrays(const caffe::MemoryDataParameter& param, DType type);

  // Keeps copies, and starts from the first record. The first call keeps a restored position.
  void reset(const Blob& data, const Blob& labels);
  std::optional<int64_t> record_count() const override;

 private:
  void fill(const Blobs& batch, uint64_t position, uint64_t seed) override;

  DType type_;
  std::array<Blob, 2> arrays_;
};

}  // namespace caffeine::data
