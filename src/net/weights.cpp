// Loading, sharing and saving a Net's parameters.
#include <glog/logging.h>

#include <algorithm>
#include <deque>
#include <map>

#include "core/require.hpp"
#include "io/hdf5.hpp"
#include "io/hdf5_snapshots.hpp"
#include "net/net_impl.hpp"

namespace caffeine {
namespace {

struct Source {
  std::string name;
  size_t blob_count;
};

struct Matching {
  std::vector<std::pair<int, int>> pairs;  // layer and source
  LoadReport report;
};

// Among the layers and sources that have parameters, equal names are paired in order of appearance.
Matching match(const Model& model, const std::vector<Source>& sources) {
  std::map<std::string, std::deque<int>> waiting;
  for (int i = 0; i < std::ssize(model.layers); ++i) {
    if (!model.entries[i].params.empty()) waiting[model.layer_names[i]].push_back(i);
  }
  for (const auto& [name, layers] : waiting) {
    LOG_IF(WARNING, layers.size() > 1) << layers.size() << " layers with weights are named \""
                                       << name << "\"; they take the weights of that name in order";
  }
  Matching matching;
  std::vector<bool> filled(model.learnables.size());
  for (int source = 0; source < std::ssize(sources); ++source) {
    const auto& [name, blob_count] = sources[source];
    std::deque<int>& layers = waiting[name];
    if (layers.empty() || blob_count == 0) {
      if (blob_count > 0 || std::ranges::count(model.layer_names, name) == 0)
        matching.report.unused.push_back(name);
      continue;
    }
    const Model::Entry& entry = model.entries[layers.front()];
    require(blob_count == entry.params.size(), "{}: the weights have {} blobs for it; expected {}",
            entry.location, blob_count, entry.params.size());
    for (const int learnable : entry.params) filled[learnable] = true;
    matching.pairs.emplace_back(layers.front(), source);
    layers.pop_front();
  }
  for (size_t i = 0; i < model.layers.size(); ++i) {
    const std::vector<int>& params = model.entries[i].params;
    if (params.empty()) continue;
    const bool whole =
        std::ranges::all_of(params, [&](int learnable) { return filled[learnable]; });
    (whole ? matching.report.loaded : matching.report.missing).push_back(model.layer_names[i]);
  }
  return matching;
}

// Calls action(the layer's entry, the parameter's index, the source's index) for each pair of
// blobs.
template <class Action>
void for_matched_blobs(const Model& model, const Matching& matching, Action action) {
  for (const auto& [layer, source] : matching.pairs) {
    const Model::Entry& entry = model.entries[layer];
    for (size_t i = 0; i < entry.params.size(); ++i)
      at(entry.location, [&, from = source] { action(entry, i, from); });
  }
}

[[noreturn]] void refuse_shape(size_t index, const Shape& found, const Shape& expected) {
  fail("blob {} of its weights has shape {}; expected {}. To start the layer afresh, rename it",
       index, to_string(found), to_string(expected));
}

// Caffe's HDF5 files hold a shared blob only under the first layer that has it.
void repeat_shared_blobs(const Model& model, std::vector<LayerWeights>& weights) {
  std::map<std::string, std::vector<BlobProto>*> by_name;
  for (LayerWeights& layer : weights) by_name.try_emplace(layer.name, &layer.blobs);
  std::map<int, std::pair<const std::vector<BlobProto>*, size_t>> first_stored;
  for (size_t layer = 0; layer < model.layers.size(); ++layer) {
    const auto stored = by_name.extract(model.layer_names[layer]);
    if (stored.empty()) continue;
    std::vector<BlobProto>& blobs = *stored.mapped();
    const Model::Entry& entry = model.entries[layer];
    for (size_t i = 0; i < entry.params.size() && i <= blobs.size(); ++i) {
      if (i < blobs.size() && !io::is_left_out(blobs[i])) {
        first_stored.try_emplace(entry.params[i], &blobs, i);
      } else if (first_stored.contains(entry.params[i])) {
        blobs.resize(std::max(blobs.size(), i + 1));
        const auto [owner, index] = first_stored[entry.params[i]];
        blobs[i] = (*owner)[index];
        const Shape& shape = entry.param_blobs[i]->shape();  // which permissive sharing may change
        blobs[i].mutable_shape()->mutable_dim()->Assign(shape.begin(), shape.end());
      }
    }
  }
}

}  // namespace

LoadReport Net::CopyTrainedLayersFrom(const std::string& file) {
  std::vector<LayerWeights> weights = ReadWeights(file);
  if (io::hdf5::File::has_signature(file)) repeat_shared_blobs(impl_->model, weights);
  return at(file, [&] { return CopyTrainedLayersFrom(weights); });
}

LoadReport Net::CopyTrainedLayersFrom(const std::vector<LayerWeights>& weights) {
  const Model& model = impl_->model;
  std::vector<Source> sources;
  sources.reserve(weights.size());
  for (const LayerWeights& layer : weights) sources.push_back({layer.name, layer.blobs.size()});
  const Matching matching = match(model, sources);
  std::vector<std::pair<Blob*, Blob>> staged;
  for_matched_blobs(model, matching, [&](const Model::Entry& entry, size_t i, int source) {
    Blob& blob = *entry.param_blobs[i];
    const BlobProto& stored = weights[source].blobs[i];
    if (!blob.ShapeEquals(stored)) refuse_shape(i, shape_of(stored), blob.shape());
    staged.emplace_back(&blob, Blob(blob.shape(), blob.type())).second.FromProto(stored, false);
  });
  for (const auto& [blob, values] : staged) blob->CopyFrom(values);
  return matching.report;
}

LoadReport Net::ShareTrainedLayersWith(const Net& other) {
  Model& model = impl_->model;
  const Model& theirs = other.impl_->model;
  require(execution().device == other.execution().device &&
              execution().blob_type() == other.execution().blob_type(),
          "nets can share weights only on one device, and both or neither in fp64");
  std::vector<Source> sources;
  for (size_t i = 0; i < theirs.layers.size(); ++i)
    sources.push_back({theirs.layer_names[i], theirs.entries[i].params.size()});
  const Matching matching = match(model, sources);
  for_matched_blobs(model, matching, [&](const Model::Entry& entry, size_t i, int source) {
    const Shape& found = theirs.entries[source].param_blobs[i]->shape();
    if (found != entry.param_blobs[i]->shape())
      refuse_shape(i, found, entry.param_blobs[i]->shape());
  });
  Synchronize();
  for_matched_blobs(model, matching, [&](const Model::Entry& entry, size_t i, int source) {
    model.learnables[entry.params[i]]->ShareData(*theirs.entries[source].param_blobs[i]);
  });
  model.link_shared_parameters();
  // The other net may be updating them, so the two take turns on one stream.
  if (other.phase() == TRAIN) {
    impl_->forwarded = nullptr;
    impl_->plans.clear();
    impl_->setting.stream = other.impl_->setting.stream;
  }
  return matching.report;
}

void Net::ToProto(NetParameter* param, bool write_diff) const {
  param->Clear();
  param->set_name(name());
  for (const auto& layer : layers()) {
    LayerParameter& saved = *param->add_layer() = layer->layer_param();
    saved.clear_blobs();
    for (const auto& blob : layer->blobs()) blob->ToProto(saved.add_blobs(), write_diff);
  }
}

}  // namespace caffeine
