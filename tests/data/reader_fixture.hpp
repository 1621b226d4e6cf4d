#pragma once

#include <fmt/core.h>

#include <span>

#include "caffeine/io.hpp"
#include "data/batch_reader.hpp"
#include "data/database_writer.hpp"
#include "support/devices.hpp"
#include "support/temp_dir.hpp"

namespace caffeine::data {

// One record of a raw batch, copied out of it.
struct Item {
  int label, height, width, top, left;
  bool mirror, is_float;
  std::string pixels;
  friend bool operator==(const Item&, const Item&) = default;
};

class ReaderFixture : public testing::Test {
 protected:
  // Its pixels count up from its label.
  static Datum datum(int label, int channels = 1, int height = 2, int width = 3) {
    Datum record;
    record.set_label(label);
    record.set_channels(channels);
    record.set_height(height);
    record.set_width(width);
    std::string& pixels = *record.mutable_data();
    for (int i = 0; i < channels * height * width; ++i) pixels += static_cast<char>(label + i);
    return record;
  }

  void store_bytes(const std::vector<std::string>& records) const {
    std::filesystem::remove_all(folder.path("db"));
    DatabaseWriter writer(folder.path("db"));
    for (size_t i = 0; i < records.size(); ++i) writer.put(fmt::format("key{:03}", i), records[i]);
    writer.finish();
  }
  void store(const std::vector<Datum>& records) const {
    std::vector<std::string> bytes(records.size());
    for (size_t i = 0; i < records.size(); ++i) bytes[i] = records[i].SerializeAsString();
    store_bytes(bytes);
  }
  void store_numbered(int count) const {
    std::vector<Datum> records(count);
    for (int i = 0; i < count; ++i) records[i] = datum(i, 1, 4, 5);
    store(records);
  }

  LayerParameter layer(int batch_size, const std::string& transform = "") const {
    LayerParameter param = ParseLayer("transform_param {" + transform + "}");
    param.mutable_data_param()->set_source(folder.path("db"));
    param.mutable_data_param()->set_backend(caffe::DataParameter::LMDB);
    param.mutable_data_param()->set_batch_size(batch_size);
    return param;
  }
  static BatchReader open(const LayerParameter& param, uint64_t seed = 1) {
    return {param, Device::cpu(), seed};
  }

  static std::vector<Item> unpack(const RawBatch& batch, const Shape& shape) {
    std::vector<Item> items;
    for (const RawItem& raw : std::span(static_cast<const RawItem*>(batch.bytes), shape[0])) {
      const size_t bytes = shape[1] * raw.height * raw.width * (raw.is_float ? sizeof(float) : 1);
      EXPECT_EQ(raw.offset % 16, 0);
      EXPECT_LE(raw.offset + bytes, batch.size);
      items.push_back({raw.label, raw.height, raw.width, raw.top, raw.left, raw.mirror != 0,
                       raw.is_float != 0,
                       std::string(static_cast<const char*>(batch.bytes) + raw.offset, bytes)});
    }
    return items;
  }
  static std::vector<Item> next(BatchReader& reader) {
    return unpack(*reader.next(), reader.shape());
  }
  static std::vector<Item> first_batch(const LayerParameter& param, uint64_t seed = 1) {
    BatchReader reader = open(param, seed);
    return next(reader);
  }

  test::TempDir folder;
};

}  // namespace caffeine::data
