#include "net/model.hpp"

#include <algorithm>
#include <map>

#include "core/random.hpp"
#include "core/require.hpp"
#include "io/nearest_name.hpp"
#include "layers/filter.hpp"
#include "layers/recurrent.hpp"
#include "layers/sources.hpp"

namespace caffeine {
namespace {

std::string location_of(const NetDefinition& definition, int index) {
  const LayerParameter& layer = definition.param.layer(index);
  const int line = index < std::ssize(definition.lines) ? definition.lines[index] : 0;
  std::string place = definition.file;
  if (line > 0) place += fmt::format("{}{}", place.empty() ? "line " : ":", line);
  return fmt::format("{}{}layer \"{}\" ({})", place, place.empty() ? "" : ": ", layer.name(),
                     layer.type());
}

std::string suggestion(const std::string& name, const std::vector<std::string>& known) {
  const std::string nearest = nearest_name(name, known);
  return nearest.empty() ? "" : fmt::format("; the nearest name is \"{}\"", nearest);
}

FilterLayer* as_filter(const std::shared_ptr<Layer>& layer) {
  return dynamic_cast<FilterLayer*>(layer.get());
}

// Of the layers that share a parameter, any may set a multiplier, but all that do must agree.
void merge_multiplier(const char* field, bool given, float value, float& multiplier, bool& fixed) {
  if (!given) return;
  require(!fixed || multiplier == value,
          "{} is {}, but another layer that shares the parameter says {}", field, value,
          multiplier);
  multiplier = value;
  fixed = true;
}

}  // namespace

struct Model::Sharing {
  struct Owner {
    int learnable;
    bool has_lr_mult = false;
    bool has_decay_mult = false;
  };
  std::map<std::string, Owner> by_name;
};

Model::Model(const NetDefinition& definition, const NetOptions& given)
    : name(definition.param.name()),
      phase(definition.param.state().phase()),
      options(given),
      force_backward(definition.param.force_backward()) {
  Execution& execution = options.execution;
  execution.precision = Target::of(execution).precision;
  if (!execution.seed) execution.seed = system_seed();
  Sharing sharing;
  for (int i = 0; i < definition.param.layer_size(); ++i) {
    const std::string location = location_of(definition, i);
    at(location, [&] {
      const LayerParameter& param = definition.param.layer(i);
      if (is_included(param, definition.param.state()))
        add_layer(param, location, layers.size(), sharing);
    });
  }
  require(!layers.empty(), "{} has no layers in the {} phase",
          definition.file.empty() ? "the net" : definition.file, caffe::Phase_Name(phase));
  link_shared_parameters();
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    for (int i = 0; i < std::ssize(entries[layer].params); ++i) {
      layers[layer]->set_param_propagate_down(
          i, force_backward || lr_mults[entries[layer].params[i]] != 0);
    }
  }
  find_outputs();
  choose_kept();
  for (const int input : input_indices) blobs[input]->ReshapeLike(*values[names[input].first].blob);
  publish_shapes();
}

void Model::add_layer(LayerParameter param, const std::string& location, uint64_t index,
                      Sharing& sharing) {
  if (!param.has_phase()) param.set_phase(phase);
  require(param.propagate_down().empty() || param.propagate_down_size() == param.bottom_size(),
          "it has {} propagate_down values for {} bottoms", param.propagate_down_size(),
          param.bottom_size());
  const std::shared_ptr<Layer> layer = LayerRegistry::CreateLayer(param);
  Entry entry{location};
  for (const std::string& bottom : param.bottom()) {
    const auto found = name_index.find(bottom);
    if (found == name_index.end()) {
      fail("bottom \"{}\" is not the top of any earlier layer in the {} phase{}", bottom,
           caffe::Phase_Name(phase), suggestion(bottom, blob_names));
    }
    entry.bottoms.push_back(names[found->second].last);
    values[entry.bottoms.back()].consumed = true;
  }
  const bool is_input = dynamic_cast<const InputLayer*>(layer.get()) != nullptr;
  for (const std::string& top : param.top()) entry.tops.push_back(add_value(&top, param, is_input));
  if (entry.tops.empty() && layer->is_loss())
    entry.tops.push_back(add_value(nullptr, param, false));

  const auto collect = [&](const std::vector<int>& ids, Blobs& own, Blobs& named) {
    for (const int id : ids) {
      own.push_back(values[id].blob.get());
      named.push_back(values[id].name < 0 ? own.back() : blobs[values[id].name].get());
    }
  };
  collect(entry.bottoms, entry.bottom_blobs, bottom_vecs.emplace_back());
  collect(entry.tops, entry.top_blobs, top_vecs.emplace_back());
  Execution execution = options.execution;
  execution.seed = derive_seed(execution.seed.value_or(0), index);
  if (FilterLayer* filter = as_filter(layer)) {
    filter->expected = INT64_MAX;  // every item
    filters.push_back(static_cast<int>(index));
  }
  if (const auto* recurrent = dynamic_cast<const RecurrentLayer*>(layer.get())) {
    std::ranges::copy(recurrent->carried(), std::back_inserter(carried));
  }
  layer->SetUp(entry.bottom_blobs, entry.top_blobs, execution);
  for (int i = 0; i < std::ssize(entry.tops); ++i) {
    Value& value = values[entry.tops[i]];
    value.loss_weight = layer->loss(i);
    if (value.name >= 0) blob_loss_weights[value.name] = value.loss_weight;
  }
  add_parameters(entry, *layer, sharing);
  layers.push_back(layer);
  layer_names.push_back(param.name());
  entries.push_back(std::move(entry));
}

int Model::add_value(const std::string* top, const LayerParameter& param, bool is_input) {
  const auto new_blob = [&] {
    return std::make_shared<Blob>(Shape{0}, options.execution.blob_type(),
                                  options.execution.device);
  };
  const auto id = static_cast<int>(values.size());
  values.push_back({.blob = new_blob()});
  if (top == nullptr) return id;
  const auto [entry, is_new] = name_index.try_emplace(*top, static_cast<int>(names.size()));
  values[id].name = entry->second;
  if (is_new) {
    names.push_back({id, id, is_input});
    blob_names.push_back(*top);
    blobs.push_back(new_blob());
    blob_loss_weights.push_back(0);
    return id;
  }
  require(std::count(param.bottom().begin(), param.bottom().end(), *top) > 0 &&
              values[names[entry->second].last].consumed,
          "top \"{}\" has been written before; only a layer that reads it may write it again",
          *top);
  names[entry->second].last = id;
  return id;
}

void Model::add_parameters(Entry& entry, const Layer& layer, Sharing& sharing) {
  entry.param_blobs = layer.blobs();
  for (int i = 0; i < std::ssize(layer.blobs()); ++i) {
    Blob& blob = *layer.blobs()[i];
    const auto& specs = layer.layer_param().param();
    const caffe::ParamSpec spec = i < specs.size() ? specs[i] : caffe::ParamSpec();
    Sharing::Owner unshared{static_cast<int>(learnables.size())};
    Sharing::Owner& owner = spec.name().empty()
                                ? unshared
                                : sharing.by_name.try_emplace(spec.name(), unshared).first->second;
    if (owner.learnable == std::ssize(learnables)) {
      learnables.push_back(&blob);
      lr_mults.push_back(layer.learns(i) ? 1 : 0);
      decay_mults.push_back(1);
    }
    const Blob& owned = *learnables[owner.learnable];
    const bool permissive = spec.share_mode() == caffe::ParamSpec::PERMISSIVE;
    if (permissive ? blob.count() != owned.count() : blob.shape() != owned.shape()) {
      fail("shared parameter \"{}\" has shape {} here, but {} where it first appears", spec.name(),
           to_string(blob.shape()), to_string(owned.shape()));
    }
    require(layer.learns(i) || !spec.has_lr_mult() || spec.lr_mult() == 0,
            "parameter {} holds statistics, so its lr_mult must be 0, not {}", i, spec.lr_mult());
    merge_multiplier("lr_mult", spec.has_lr_mult(), spec.lr_mult(), lr_mults[owner.learnable],
                     owner.has_lr_mult);
    merge_multiplier("decay_mult", spec.has_decay_mult(), spec.decay_mult(),
                     decay_mults[owner.learnable], owner.has_decay_mult);
    entry.params.push_back(owner.learnable);
  }
}

void Model::link_shared_parameters() {
  for (const Entry& entry : entries) {
    for (size_t i = 0; i < entry.params.size(); ++i) {
      const Blob& owned = *learnables[entry.params[i]];
      if (entry.param_blobs[i].get() == &owned) continue;
      entry.param_blobs[i]->ShareData(owned);
      entry.param_blobs[i]->ShareDiff(owned);
    }
  }
}

void Model::require_same_parameters() const {
  for (size_t i = 0; i < layers.size(); ++i) {
    require(layers[i]->blobs() == entries[i].param_blobs,
            "{}: a parameter Blob was replaced; write into it, or use ShareData",
            entries[i].location);
  }
}

void Model::find_outputs() {
  for (int i = 0; i < std::ssize(names); ++i) {
    if (names[i].is_input) input_indices.push_back(i);
    if (!values[names[i].last].consumed) output_indices.push_back(i);
  }
  std::ranges::sort(output_indices, {}, [&](int i) -> const std::string& { return blob_names[i]; });
  for (const int i : input_indices) inputs.push_back(blobs[i].get());
  for (const int i : output_indices) outputs.push_back(blobs[i].get());
}

void Model::choose_kept() {
  if (!options.keep) return;
  for (Name& each : names) each.kept = each.is_input || !values[each.last].consumed;
  for (const std::string& wanted : *options.keep) {
    const auto found = name_index.find(wanted);
    if (found == name_index.end())
      fail("there is no blob \"{}\" to keep{}", wanted, suggestion(wanted, blob_names));
    names[found->second].kept = true;
  }
}

void Model::publish_shapes() {
  for (size_t i = 0; i < names.size(); ++i) {
    const Value& last = values[names[i].last];
    Blob& blob = *blobs[i];
    if (names[i].is_input && blob.shape() != last.blob->shape()) {
      fail("input \"{}\" has shape {}, but a layer writes {} under the same name", blob_names[i],
           to_string(blob.shape()), to_string(last.blob->shape()));
    }
    Shape shape = last.blob->shape();
    if (last.empty) shape[0] = 0;
    blob.Reshape(shape);
    if (!names[i].kept) {
      const auto reason =
          fmt::format("blob \"{}\" was not kept; name it in NetOptions::keep", blob_names[i]);
      blob.data().memory->discard(reason);
      blob.diff().memory->discard(reason);
    } else if (last.loss_weight != 0) {
      blob.set_diff_values(std::vector<double>(blob.count(), last.loss_weight));
    }
  }
  shaped_for_ = input_shapes();
}

std::vector<Shape> Model::input_shapes() const {
  std::vector<Shape> shapes;
  for (const Blob* input : inputs) shapes.push_back(input->shape());
  for (const int layer : filters)
    shapes.emplace_back(1, as_filter(layers[layer])->expected.value_or(0));
  return shapes;
}

void Model::expect_selection(int layer, int64_t count) {
  for (const int other : filters) {
    if (other < layer) continue;
    as_filter(layers[other])->expected = other == layer ? count : FilterLayer::kUnknown;
  }
}

void Model::reshape_layer(size_t layer) {
  Entry& entry = entries[layer];
  const auto empty = [&](int value) { return values[value].empty; };
  entry.idle = std::ranges::any_of(entry.bottoms, empty);
  if (entry.idle && !std::ranges::all_of(entry.bottoms, empty)) {
    require(empty(entry.bottoms[0]) && layers[layer]->type() != "Concat",
            "a Filter selected nothing, which leaves only some of this layer's bottoms empty");
  }
  layers[layer]->Reshape(entry.bottom_blobs, entry.top_blobs);
  const FilterLayer* filter = as_filter(layers[layer]);
  const bool has_no_items = entry.idle || (filter != nullptr && filter->expected == 0);
  // A scalar, such as a loss, is then 0.
  for (const int top : entry.tops)
    values[top].empty = has_no_items && values[top].blob->num_axes() > 0;
}

void Model::reshape(bool always) {
  if (!always && shaped_for_ == input_shapes()) return;
  shaped_for_.clear();
  for (const int input : input_indices) values[names[input].first].blob->ReshapeLike(*blobs[input]);
  bool reachable = true;
  for (size_t i = 0; i < layers.size(); ++i) {
    entries[i].idle = !reachable;
    if (!reachable) continue;
    at(entries[i].location, [&] { reshape_layer(i); });
    const FilterLayer* filter = as_filter(layers[i]);
    reachable = filter == nullptr || entries[i].idle || filter->expected != FilterLayer::kUnknown;
  }
  publish_shapes();
}

}  // namespace caffeine
