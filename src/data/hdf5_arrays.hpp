#pragma once

#include <string>
#include <vector>

#include "caffeine/proto.hpp"
#include "data/order.hpp"
#include "data/source.hpp"

namespace caffeine::data {

// HDF5Data's source: the rows of the datasets that are named like the tops, file after file. Only
// the rows that come next are in memory; how many those are has no bearing on their order.
class Hdf5Arrays : public ArraySource {
 public:
  Hdf5Arrays(const LayerParameter& layer, uint64_t seed, int64_t window_bytes = int64_t{256} << 20);

  std::optional<int64_t> record_count() const override { return total_rows_; }

 private:
  struct Table {
    std::string file;
    int64_t rows;
  };
  struct Survey {
    std::vector<Table> tables;
    std::vector<Shape> shapes;
  };

  static Survey survey(const LayerParameter& layer);
  Hdf5Arrays(const LayerParameter& layer, uint64_t seed, int64_t window_bytes, Survey found);
  void fill(const Blobs& batch, uint64_t position, uint64_t seed) override;
  void move_window(uint64_t position, uint64_t seed, DType type);
  void load(const Table& table, DType type);

  std::vector<std::string> names_;
  std::vector<Table> tables_;
  bool shuffles_;
  int64_t window_bytes_;
  int64_t total_rows_ = 0;
  Order table_order_;

  uint64_t window_start_ = 0;
  uint64_t window_seed_ = 0;
  std::vector<int64_t> window_;  // for each position from the start, its place in the loaded rows
  const Table* loaded_table_ = nullptr;
  std::vector<int64_t> loaded_rows_;  // ascending
  std::vector<Blob> loaded_;
};

}  // namespace caffeine::data
