#include "io/hdf5_snapshots.hpp"

#include <algorithm>
#include <charconv>
#include <climits>
#include <map>
#include <set>

#include "caffeine/blob.hpp"
#include "core/require.hpp"
#include "io/hdf5.hpp"
#include "io/printable.hpp"

namespace caffeine::io {
namespace {

using hdf5::File;

constexpr const char* kLayerName = "layer_name";     // on a group that could not take that name
constexpr const char* kOwnState = "caffeine_state";  // a SolverState of the fields that Caffe lacks
constexpr size_t kMaxBlobsOfALayer = 1024;

int stored_count(const hdf5::Dataset& dataset) {
  dataset.require_stored();
  const int64_t count = element_count(dataset.shape());
  require(count <= INT_MAX, "a dataset has {} values; expected under 2^31", count);
  return static_cast<int>(count);
}

BlobProto read_blob(const File& file, const std::string& path) {
  const hdf5::Dataset dataset = file.dataset(path);
  BlobProto blob;
  blob.mutable_shape()->mutable_dim()->Add(dataset.shape().begin(), dataset.shape().end());
  const auto read = [&]<class T>(google::protobuf::RepeatedField<T>* values) {
    values->Resize(stored_count(dataset), 0);
    dataset.read(dtype_of<T>(), values->mutable_data());
  };
  dataset.holds_doubles() ? read(blob.mutable_double_data()) : read(blob.mutable_data());
  return blob;
}

template <class Floats, class Doubles>
void write_values(File& file, const std::string& path, const Shape& shape, const Floats& floats,
                  const Doubles& doubles) {
  const int64_t count = std::max(floats.size(), doubles.size());
  require(count == element_count(shape), "{} has {} values, but the shape {}", path, count,
          to_string(shape));
  doubles.size() == count ? file.add_dataset(path, shape, DType::f64, doubles.data())
                          : file.add_dataset(path, shape, DType::f32, floats.data());
}

int32_t read_number(const File& file, const std::string& path) {
  const hdf5::Dataset dataset = file.dataset(path);
  require(element_count(dataset.shape()) == 1, "\"{}\" has shape {}; expected one number", path,
          to_string(dataset.shape()));
  int32_t number = 0;
  dataset.read(DType::i32, &number);
  return number;
}

std::vector<LayerWeights> read_layers(const File& file) {
  std::vector<LayerWeights> layers;
  std::map<std::string, size_t> by_group;
  for (const auto& [path, is_group] : file.members("data")) {
    if (is_group) {
      by_group[path] = layers.size();
      layers.push_back({file.attribute("data/" + path, kLayerName).value_or(path)});
      continue;
    }
    const size_t slash = path.rfind('/');
    const char* end = path.data() + path.size();
    size_t index = kMaxBlobsOfALayer;
    require(slash != std::string::npos &&
                std::from_chars(&path[slash + 1], end, index).ptr == end &&
                index < kMaxBlobsOfALayer,
            "found the dataset \"data/{}\"; expected data/LAYER/NUMBER", printable(path));
    std::vector<BlobProto>& blobs = layers[by_group.at(path.substr(0, slash))].blobs;
    blobs.resize(std::max(blobs.size(), index + 1));
    blobs[index] = read_blob(file, "data/" + path);
  }
  require(!layers.empty(), "the file holds no layers");
  return layers;
}

}  // namespace

std::vector<LayerWeights> read_hdf5_weights(const std::string& file) {
  return at(file, [&] { return read_layers(File(file, File::Mode::read)); });
}

bool is_left_out(const BlobProto& blob) { return blob.ByteSizeLong() == 0; }

SolverState read_hdf5_state(const std::string& file) {
  return at(file, [&] {
    const File stored(file, File::Mode::read);
    require(stored.has("iter"), "it has no iteration; expected a .solverstate.h5 file");
    SolverState state;
    if (stored.has(kOwnState)) {
      const hdf5::Dataset dataset = stored.dataset(kOwnState);
      std::string bytes(stored_count(dataset), '\0');
      dataset.read(DType::u8, bytes.data());
      require(state.ParseFromString(bytes), "its dataset \"{}\" is damaged", kOwnState);
    }
    state.set_iter(read_number(stored, "iter"));
    state.set_current_step(read_number(stored, "current_step"));
    state.set_learned_net(stored.text("learned_net"));
    const size_t blobs = stored.members("history").size();
    for (size_t i = 0; i < blobs; ++i) {
      *state.add_history() = read_blob(stored, fmt::format("history/{}", i));
    }
    return state;
  });
}

void write_hdf5(const NetParameter& weights, const std::string& file) {
  File stored;
  stored.add_group("data");
  std::set<std::string> taken;
  for (int i = 0; i < weights.layer_size(); ++i) {
    const LayerParameter& layer = weights.layer(i);
    std::string group = layer.name();
    // The suffix keeps layers of one name in their order.
    const bool renamed = group.empty() || group == "." ||
                         group.find_first_of("/#") != std::string::npos ||
                         !taken.insert(group).second;
    std::ranges::replace(group, '/', '_');
    if (renamed) group += fmt::format("#{:07}", i);
    at(file, [&] {
      stored.add_group("data/" + group);
      if (renamed) stored.add_attribute("data/" + group, kLayerName, layer.name());
      for (int b = 0; b < layer.blobs_size(); ++b) {
        const BlobProto& blob = layer.blobs(b);
        const std::string path = fmt::format("/{}/{}", group, b);
        write_values(stored, "data" + path, shape_of(blob), blob.data(), blob.double_data());
        if (blob.diff().empty() && blob.double_diff().empty()) continue;
        for (const std::string& parent : {std::string("diff"), "diff/" + group}) {
          if (!stored.has(parent)) stored.add_group(parent);
        }
        write_values(stored, "diff" + path, shape_of(blob), blob.diff(), blob.double_diff());
      }
    });
  }
  stored.save(file);
}

void write_hdf5(const SolverState& state, const std::string& file) {
  File stored;
  const int32_t iteration = state.iter(), step = state.current_step();
  stored.add_dataset("iter", {1}, DType::i32, &iteration);
  stored.add_dataset("current_step", {1}, DType::i32, &step);
  stored.add_text("learned_net", state.learned_net());
  stored.add_group("history");
  for (int i = 0; i < state.history_size(); ++i) {
    const BlobProto& blob = state.history(i);
    write_values(stored, fmt::format("history/{}", i), shape_of(blob), blob.data(),
                 blob.double_data());
  }
  SolverState own = state;
  own.clear_history();
  const std::string bytes = own.SerializeAsString();
  stored.add_dataset(kOwnState, {std::ssize(bytes)}, DType::u8, bytes.data());
  stored.save(file);
}

}  // namespace caffeine::io
