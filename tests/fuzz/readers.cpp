// Whatever the bytes, each reader must return or throw an Error.
#include <glog/logging.h>

#include "caffeine/error.hpp"
#include "caffeine/net.hpp"
#include "data/convert.hpp"
#include "data/records.hpp"
#include "support/temp_dir.hpp"

namespace caffeine::fuzz {

std::string as_file(const std::string& name, std::string_view bytes) {
  static const test::TempDir folder;
  return folder.write(name, bytes);
}

// The last byte says how many of those before it are the labels' file.
template <class Open>
void read_arrays(std::string_view bytes, Open open) {
  if (bytes.empty()) return;
  const size_t label_bytes = std::min<size_t>(static_cast<uint8_t>(bytes.back()), bytes.size() - 1);
  const size_t data_bytes = bytes.size() - 1 - label_bytes;
  const auto arrays = open(as_file("data", bytes.substr(0, data_bytes)),
                           as_file("labels", bytes.substr(data_bytes, label_bytes)));
  for (int64_t i = 0; i < arrays->count(); ++i) {
    Datum datum;
    arrays->next(datum);
  }
  arrays->require_end();
}

void read_npy(std::string_view bytes) {
  read_arrays(bytes, [&](const std::string& values, const std::string& labels) {
    return data::open_npy(values, labels, bytes.size() % 2 == 0);
  });
}

void read_idx(std::string_view bytes) { read_arrays(bytes, data::open_idx); }

void read_list(std::string_view bytes) { data::ImageList::read(as_file("list", bytes), ""); }

void read_windows(std::string_view bytes) {
  LayerParameter layer = ParseLayer("transform_param { crop_size: 8 }");
  layer.mutable_window_data_param()->set_source(as_file("windows", bytes));
  data::window_records(layer);
}

void read_datum(std::string_view bytes) {
  for (const data::Color color : {data::Color::gray, data::Color::bgr, data::Color::as_stored}) {
    data::Sample sample;
    sample.parse(bytes, color);
    if (sample.pixel_bytes() > 1 << 22) return;
    std::vector<uint8_t> pixels(sample.pixel_bytes());
    sample.write_pixels(pixels.data());
  }
}

void read_weights(std::string_view bytes) {
  static Net net(ParseNet(R"(input: "x" input_shape { dim: [1, 2] }
      layer { name: "a" type: "InnerProduct" bottom: "x" top: "a"
              inner_product_param { num_output: 2 } })"));
  const std::vector<LayerWeights> weights = ReadWeights(as_file("weights", bytes));
  for (const LayerWeights& layer : weights) {
    for (const BlobProto& stored : layer.blobs) Blob().FromProto(stored);
  }
  net.CopyTrainedLayersFrom(weights);
}

// Leaves out the layers that would open the files that the text names.
void read_net(std::string_view bytes) {
  const NetDefinition definition = ParseNet(bytes);
  for (const LayerParameter& layer : definition.param.layer()) {
    if (layer.has_data_param() || layer.has_image_data_param() || layer.has_window_data_param() ||
        layer.has_hdf5_data_param() || layer.has_hdf5_output_param() ||
        layer.has_infogain_loss_param()) {
      return;
    }
  }
  const Net net(definition);
}

}  // namespace caffeine::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  FLAGS_minloglevel = google::GLOG_ERROR;
  try {
    caffeine::fuzz::CAFFEINE_FUZZED({reinterpret_cast<const char*>(bytes), size});
  } catch (const caffeine::Error&) {
    return 0;
  }
  return 0;
}
