#include "solver/tester.hpp"

#include <glog/logging.h>

#include <algorithm>

#include "core/require.hpp"
#include "layers/sources.hpp"

namespace caffeine {
namespace {

struct DataSet {
  std::string location;
  int64_t records;
  int64_t batch;
};

std::vector<DataSet> data_sets_of(const Net& net) {
  std::vector<DataSet> sets;
  for (int i = 0; i < std::ssize(net.layers()); ++i) {
    const auto* layer = dynamic_cast<const DataLayer*>(net.layers()[i].get());
    const int64_t records = layer != nullptr ? layer->source().record_count().value_or(0) : 0;
    if (records > 0)
      sets.push_back({net.layer_location(i), records, net.top_vecs()[i][0]->shape(0)});
  }
  return sets;
}

// With the seed of `leader`, so that shuffled records come in its order.
void seek(Net& net, const Net& leader, int64_t record) {
  NetProgress progress = leader.progress();
  std::ranges::fill(progress.records_read, record);
  net.set_progress(progress);
}

}  // namespace

Tester::Tester(Net& net, int batches, const std::string& remedy)
    : net_(net), whole_batches_(batches) {
  const std::vector<DataSet> sets = data_sets_of(net);
  if (sets.empty()) return;
  const auto& [location, records, batch] = sets.front();
  const int64_t scored = batches * batch;
  LOG_IF(WARNING, scored % records != 0)
      << location << ": a test scores " << scored << " records, but the data has " << records
      << (scored > records ? ", so some count more often than others" : ", so some are left out")
      << "; " << remedy << " scores each exactly once";
}

Tester::Tester(Net& net, NetDefinition definition, const NetOptions& options) : net_(net) {
  const std::vector<DataSet> sets = data_sets_of(net);
  require(!sets.empty(),
          "each record cannot be scored once: no data layer has a number of records");
  const DataSet& first = sets.front();
  for (const DataSet& other : sets) {
    require(other.records == first.records && other.batch == first.batch,
            "{}: it has {} records in batches of {}, but the first data layer has {} in batches of "
            "{}, so each cannot be scored once",
            other.location, other.records, other.batch, first.records, first.batch);
  }
  batch_size_ = first.batch;
  whole_batches_ = first.records / batch_size_;
  rest_size_ = first.records % batch_size_;
  if (rest_size_ == 0) return;
  at(fmt::format("in a last test batch of {} records", rest_size_), [&] {
    set_batch(definition.param, rest_size_, batch_size_);
    rest_ = std::make_unique<Net>(definition, options);
    rest_->ShareTrainedLayersWith(net);
    for (const int blob : net.output_blob_indices()) {
      require(whole_batches_ == 0 || rest_->blobs()[blob]->count() == net.blobs()[blob]->count(),
              "output \"{}\" has another size, so it cannot be averaged", net.blob_names()[blob]);
    }
  });
}

std::vector<Score> Tester::run_batch(int64_t batch) {
  if (batch == 0) means_ = {};
  if (batch == 0 && batch_size_ > 0) seek(net_, net_, 0);
  if (batch < whole_batches_) return means_.add_batch(net_);
  seek(*rest_, net_, whole_batches_ * batch_size_);
  return means_.add_batch(*rest_,
                          static_cast<double>(rest_size_) / static_cast<double>(batch_size_));
}

bool set_batch(NetParameter& net, int64_t batch, std::optional<int64_t> old_batch) {
  bool changed = false;
  const auto set_shapes = [&](auto& shapes) {
    for (caffe::BlobShape& shape : shapes) {
      if (shape.dim().empty()) continue;
      if (!old_batch) old_batch = shape.dim(0);
      if (shape.dim(0) == *old_batch) shape.set_dim(0, batch);
      changed = true;
    }
  };
  const auto set_size = [&](auto* source) {
    source->set_batch_size(batch);
    changed = true;
  };
  for (LayerParameter& layer : *net.mutable_layer()) {
    if (layer.has_input_param()) set_shapes(*layer.mutable_input_param()->mutable_shape());
    if (layer.has_dummy_data_param())
      set_shapes(*layer.mutable_dummy_data_param()->mutable_shape());
    if (layer.has_data_param()) set_size(layer.mutable_data_param());
    if (layer.has_image_data_param()) set_size(layer.mutable_image_data_param());
    if (layer.has_hdf5_data_param()) set_size(layer.mutable_hdf5_data_param());
    if (layer.has_memory_data_param()) set_size(layer.mutable_memory_data_param());
    if (layer.has_window_data_param()) set_size(layer.mutable_window_data_param());
  }
  return changed;
}

}  // namespace caffeine
