#include <algorithm>

#include "core/random.hpp"
#include "core/require.hpp"
#include "data/arrays.hpp"
#include "layers/index_reader.hpp"
#include "layers/sources.hpp"
#include "net/net_impl.hpp"

namespace caffeine {
namespace {

NetDefinition in_phase(NetDefinition definition, Phase phase) {
  definition.param.mutable_state()->set_phase(phase);
  return definition;
}

template <class Action>
void for_data_layers(const Model& model, Action action) {
  for (size_t i = 0; i < model.layers.size(); ++i) {
    if (const auto* layer = dynamic_cast<const DataLayer*>(model.layers[i].get()))
      action(i, layer->source());
  }
}

}  // namespace

Net::Impl::Impl(const NetDefinition& definition, const NetOptions& options)
    : model(definition, options),
      setting{Target::of(model.options.execution), Stream(options.execution.device),
              std::make_shared<Arena>(options.execution.device),
              ops::OnDevice<ops::RandomState>({model.options.execution.seed.value_or(0)})} {}

PlanReport Net::Impl::report(int repeats) {
  forwarded = nullptr;
  return plans.report(repeats);
}

void Net::Impl::run(Stage first, Stage last) {
  forwarded = nullptr;
  Plan& current = plans.run([=](Plan& plan) { plan.run(first, last); });
  last_status = &status;
  const ops::Status found = current.writes_status() ? status.get() : ops::Status{};
  if (found.code != ops::Status::ok) status.set({.loss = found.loss});
  if (found.code == ops::Status::bad_label) throw Error(describe(found));
  forwarded = &current;
}

std::string Net::Impl::describe(const ops::Status& failed) const {
  const bool has_layer = failed.code == ops::Status::bad_label;
  return (has_layer ? model.entries[failed.layer].location + ": " : "") + ops::describe(failed);
}

Net::Net(const std::string& file, Phase phase, const NetOptions& options)
    : Net(in_phase(ReadNet(file), phase), options) {}

Net::Net(const NetDefinition& definition, const NetOptions& options)
    : impl_(std::make_unique<Impl>(definition, options)) {}

Net::~Net() = default;

const Blobs& Net::Forward(float* loss) {
  impl_->run(Stage::forward, Stage::forward);
  if (loss != nullptr) *loss = static_cast<float>(this->loss());
  return output_blobs();
}

void Net::Backward() {
  require(!impl_->model.options.forward_only, "Backward was called on a net that is forward_only");
  require(impl_->forwarded != nullptr &&
              impl_->forwarded->input_shapes() == impl_->model.input_shapes(),
          "Backward needs a Forward at the same shapes first");
  impl_->forwarded->run(Stage::backward, Stage::backward);
}

double Net::ForwardBackward() {
  require(!impl_->model.options.forward_only,
          "ForwardBackward was called on a net that is forward_only");
  impl_->run(Stage::forward, Stage::backward);
  return loss();
}

double Net::loss() const { return impl_->last_status->get().loss; }

void Net::Reshape() { impl_->model.reshape(true); }

void Net::ClearParamDiffs() {
  const Stream& stream = impl_->setting.stream;
  const DeviceScope scope(stream.device());
  for (const Blob* blob : learnable_params()) {
    stream.fill_zero(blob->diff().write(stream.device()), blob->count() * size_of(blob->type()));
  }
}

void Net::Synchronize() const { impl_->setting.stream.synchronize(); }

NetProgress Net::progress() const {
  const ops::RandomState random = impl_->setting.random.get();
  NetProgress progress{random.seed, random.passes};
  for_data_layers(impl_->model, [&](size_t /*layer*/, const data::Source& source) {
    progress.records_read.push_back(source.records_read());
  });
  return progress;
}

void Net::set_progress(const NetProgress& progress) {
  const size_t readers = this->progress().records_read.size();
  require(progress.records_read.size() == readers,
          "the saved state is for {} data layers, but the net has {}", progress.records_read.size(),
          readers);
  impl_->setting.random.set({progress.seed, progress.passes});
  impl_->model.options.execution.seed = progress.seed;
  auto records = progress.records_read.begin();
  for_data_layers(impl_->model, [&](size_t layer, data::Source& source) {
    source.seek(*records++, derive_seed(progress.seed, layer));
  });
}

std::optional<int64_t> Net::record_count() const {
  std::optional<int64_t> count;
  for_data_layers(impl_->model, [&](size_t /*layer*/, const data::Source& source) {
    if (!count) count = source.record_count();
  });
  return count;
}

void Net::SetInputArrays(const Blob& data, const Blob& labels, const std::string& layer) {
  bool found = false;
  for_data_layers(impl_->model, [&](size_t index, data::Source& source) {
    auto* arrays = dynamic_cast<data::GivenArrays*>(&source);
    if (found || arrays == nullptr || (!layer.empty() && layer != layer_names()[index])) return;
    at(impl_->model.entries[index].location, [&] { arrays->reset(data, labels); });
    found = true;
  });
  require(found, "the net has no MemoryData layer{}", layer.empty() ? "" : " \"" + layer + '"');
}

std::optional<int64_t> Net::label_classes(const std::string& blob) const {
  const Model& model = impl_->model;
  const auto found = model.name_index.find(blob);
  if (found == model.name_index.end()) return std::nullopt;
  // Follows the values through the layers that only move them.
  constexpr std::array kMoveFirstBottom{"BatchReindex", "Crop",  "Flatten", "Permute",
                                        "Reshape",      "Slice", "Split",   "Tile"};
  std::vector<bool> carries(model.values.size());
  carries[model.names[found->second].first] = true;
  std::optional<int64_t> fewest;
  for (size_t i = 0; i < model.layers.size(); ++i) {
    const Model::Entry& entry = model.entries[i];
    if (const auto* reader = dynamic_cast<const IndexReader*>(model.layers[i].get())) {
      const auto [bottom, range] = reader->indices(entry.bottom_blobs);
      if (carries[entry.bottoms[bottom]]) fewest = std::min(fewest.value_or(range), range);
    }
    const std::string& type = model.layers[i]->type();
    const bool moves_first = std::ranges::count(kMoveFirstBottom, type) > 0;
    if ((moves_first && carries[entry.bottoms[0]]) ||
        (type == "Concat" &&
         std::ranges::any_of(entry.bottoms, [&](int v) { return carries[v]; }))) {
      for (const int top : entry.tops) carries[top] = true;
    }
  }
  return fewest;
}

std::shared_ptr<Layer> Net::layer_by_name(const std::string& name) const {
  const auto found = std::ranges::find(layer_names(), name);
  require(found != layer_names().end(), "the net has no layer \"{}\"", name);
  return layers()[found - layer_names().begin()];
}

bool Net::has_blob(const std::string& name) const { return impl_->model.name_index.contains(name); }

std::shared_ptr<Blob> Net::blob_by_name(const std::string& name) const {
  require(has_blob(name), "the net has no blob \"{}\"", name);
  return blobs()[impl_->model.name_index.at(name)];
}

PlanReport Net::DescribePlan() { return impl_->report(0); }
PlanReport Net::Profile(int repeats) { return impl_->report(repeats); }

const std::string& Net::name() const { return impl_->model.name; }
Phase Net::phase() const { return impl_->model.phase; }
const Execution& Net::execution() const { return impl_->model.options.execution; }
const std::vector<std::shared_ptr<Layer>>& Net::layers() const { return impl_->model.layers; }
const std::vector<std::string>& Net::layer_names() const { return impl_->model.layer_names; }
std::string Net::layer_location(int layer) const { return impl_->model.entries.at(layer).location; }
const std::vector<Blobs>& Net::bottom_vecs() const { return impl_->model.bottom_vecs; }
const std::vector<Blobs>& Net::top_vecs() const { return impl_->model.top_vecs; }
const std::vector<std::shared_ptr<Blob>>& Net::blobs() const { return impl_->model.blobs; }
const std::vector<std::string>& Net::blob_names() const { return impl_->model.blob_names; }
const std::vector<double>& Net::blob_loss_weights() const { return impl_->model.blob_loss_weights; }
const Blobs& Net::input_blobs() const { return impl_->model.inputs; }
const Blobs& Net::output_blobs() const { return impl_->model.outputs; }
const std::vector<int>& Net::input_blob_indices() const { return impl_->model.input_indices; }
const std::vector<int>& Net::output_blob_indices() const { return impl_->model.output_indices; }
const Blobs& Net::learnable_params() const { return impl_->model.learnables; }
const std::vector<float>& Net::params_lr() const { return impl_->model.lr_mults; }
const std::vector<float>& Net::params_weight_decay() const { return impl_->model.decay_mults; }

}  // namespace caffeine
