#include <glog/logging.h>

#include <filesystem>
#include <numeric>

#include "caffeine/io.hpp"
#include "cli/commands.hpp"
#include "cli/databases.hpp"
#include "data/batch_reader.hpp"

namespace caffeine::tools {
namespace {

constexpr int64_t kBatchSize = 32;

LayerParameter layer_reading(const std::string& database) {
  LayerParameter layer;
  caffe::DataParameter& param = *layer.mutable_data_param();
  param.set_source(database);
  param.set_batch_size(kBatchSize);
  std::error_code ignored;
  const bool is_lmdb = std::filesystem::exists(database + "/data.mdb", ignored);
  param.set_backend(given("backend") ? backend_from_flags()
                    : is_lmdb        ? caffe::DataParameter::LMDB
                                     : caffe::DataParameter::LEVELDB);
  return layer;
}

std::vector<double> mean_of(data::BatchReader& reader) {
  const int64_t records = reader.record_count().value_or(0);
  std::vector<double> sums(element_count(reader.shape()) / kBatchSize);
  const auto add = [&](const auto* pixels) {
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += pixels[i];
  };
  RecordProgress progress;
  for (int64_t done = 0; done < records;) {
    const auto batch = reader.next();
    for (int64_t i = 0; i < kBatchSize && done < records; ++i, ++done) {
      const data::RawItem& item = static_cast<const data::RawItem*>(batch->bytes)[i];
      const uint8_t* pixels = static_cast<const uint8_t*>(batch->bytes) + item.offset;
      item.is_float != 0 ? add(reinterpret_cast<const float*>(pixels)) : add(pixels);
    }
    progress(done, records);
  }
  LOG(INFO) << "Processed " << records << " records";
  for (double& sum : sums) sum /= static_cast<double>(records);
  return sums;
}

}  // namespace

int mean_command(const Arguments& arguments) {
  require_arguments(arguments, 1, 2, "DB [MEAN.binaryproto]");
  data::BatchReader reader(layer_reading(arguments[0]), Device::cpu(), 0);
  const Shape& shape = reader.shape();
  const std::vector<double> mean = mean_of(reader);
  if (arguments.size() > 1) {
    BlobProto blob;  // with the old sizes, which scripts read
    blob.set_num(1);
    blob.set_channels(static_cast<int>(shape[1]));
    blob.set_height(static_cast<int>(shape[2]));
    blob.set_width(static_cast<int>(shape[3]));
    for (const double value : mean) blob.add_data(static_cast<float>(value));
    WriteBinaryProto(blob, arguments[1]);
    LOG(INFO) << "Wrote " << arguments[1];
  }
  LOG(INFO) << "Number of channels: " << shape[1];
  const int64_t plane = shape[2] * shape[3];
  for (int64_t channel = 0; channel < shape[1]; ++channel) {
    const double* first = &mean[channel * plane];
    LOG(INFO) << "mean_value channel [" << channel
              << "]: " << std::accumulate(first, first + plane, 0.0) / static_cast<double>(plane);
  }
  return 0;
}

}  // namespace caffeine::tools
