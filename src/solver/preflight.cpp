#include "solver/preflight.hpp"

#include <fmt/format.h>
#include <glog/logging.h>

#include <algorithm>
#include <set>

#include "core/require.hpp"

namespace caffeine {
namespace {

bool all_zero(const Blob& blob) {
  return std::ranges::all_of(blob.data_values(), [](double value) { return value == 0; });
}

bool lacks_weight_filler(const LayerParameter& layer) {
  if (layer.has_convolution_param()) return !layer.convolution_param().has_weight_filler();
  if (layer.has_recurrent_param()) return !layer.recurrent_param().has_weight_filler();
  if (layer.has_embed_param()) return !layer.embed_param().has_weight_filler();
  return layer.has_inner_product_param() && !layer.inner_product_param().has_weight_filler();
}

// The axes within which a layer takes its own statistics over the others; none if it takes none.
std::vector<int> normalized_apart(const LayerParameter& layer) {
  if (layer.type() == "MVN") {
    return layer.mvn_param().across_channels() ? std::vector{0} : std::vector{0, 1};
  }
  const caffe::BatchNormParameter& norm = layer.batch_norm_param();
  const bool stored = norm.has_use_global_stats() ? norm.use_global_stats() : layer.phase() == TEST;
  return layer.type() == "BatchNorm" && !stored ? std::vector{1} : std::vector<int>{};
}

// For each layer, whether its output reaches another layer with parameters.
std::vector<bool> hidden_layers(const Net& net) {
  std::vector<bool> hidden(net.layers().size());
  std::set<std::string> feeds_parameters;
  for (size_t i = hidden.size(); i-- > 0;) {
    const Layer& layer = *net.layers()[i];
    const LayerParameter& param = layer.layer_param();
    for (const std::string& top : param.top()) {
      if (feeds_parameters.erase(top)) hidden[i] = true;
    }
    if (hidden[i] || !layer.blobs().empty()) {
      feeds_parameters.insert(param.bottom().begin(), param.bottom().end());
    }
  }
  return hidden;
}

// As in Caffe, so an encoder that reaches its decoder only this way never learns.
void warn_of_exposed_states(const Net& net) {
  std::set<std::string> learned;
  for (int i = 0; i < std::ssize(net.layers()); ++i) {
    const Layer& layer = *net.layers()[i];
    const LayerParameter& param = layer.layer_param();
    bool learns = !layer.blobs().empty();
    for (int bottom = 0; bottom < param.bottom_size(); ++bottom) {
      if (!learned.contains(param.bottom(bottom))) continue;
      learns = true;
      LOG_IF(WARNING, param.recurrent_param().expose_hidden() && bottom >= 2 &&
                          !layer.AllowForceBackward(bottom))
          << net.layer_location(i) << ": the state \"" << param.bottom(bottom)
          << "\" depends on parameters, but no gradient passes through an exposed state";
    }
    if (learns) learned.insert(param.top().begin(), param.top().end());
  }
}

}  // namespace

std::string describe(const Execution& execution) {
  const Device device = execution.device;
  return fmt::format("{}{}, {}, {} plan{}{}", device.name(),
                     device.is_gpu() ? " (" + gpu_properties(device).name + ")" : "",
                     to_string(execution.effective_precision()),
                     execution.plan == PlanKind::tuned ? "tuned" : "reference",
                     execution.deterministic ? ", deterministic" : "",
                     execution.seed ? fmt::format(", seed {}", *execution.seed) : "");
}

void log_shapes(const Net& net) {
  size_t bytes = 0;
  for (size_t i = 0; i < net.blobs().size(); ++i) {
    const Blob& blob = *net.blobs()[i];
    LOG(INFO) << "Top shape: " << blob.shape_string() << " " << net.blob_names()[i];
    bytes += blob.count() * size_of(blob.type());
  }
  LOG(INFO) << "Memory required for data: " << bytes;
}

std::vector<std::string> load_weights(Net& net, const std::vector<std::string>& files) {
  std::vector<std::string> missing;
  for (size_t i = 0; i < files.size(); ++i) {
    const LoadReport report = net.CopyTrainedLayersFrom(files[i]);
    for (const std::string& name : report.unused) LOG(INFO) << "Ignoring source layer " << name;
    if (i == 0) missing = report.missing;
    const std::set<std::string> absent(report.missing.begin(), report.missing.end());
    std::erase_if(missing, [&](const std::string& name) { return !absent.contains(name); });
  }
  return missing;
}

std::string quoted_names(const std::vector<std::string>& names) {
  return fmt::format("\"{}\"", fmt::join(names, "\", \""));
}

bool lacks_statistics(const Layer& layer) {
  return layer.type() == "BatchNorm" && all_zero(*layer.blobs()[2]);
}

void warn_of_lone_values(const Net& net) {
  for (int i = 0; i < std::ssize(net.layers()); ++i) {
    const std::vector<int> axes = normalized_apart(net.layers()[i]->layer_param());
    if (axes.empty()) continue;
    const Blob& bottom = *net.bottom_vecs()[i][0];
    int64_t groups = 1;
    for (const int axis : axes) groups *= axis < bottom.num_axes() ? bottom.shape(axis) : 1;
    LOG_IF(WARNING, bottom.count() == groups)
        << net.layer_location(i) << ": at shape " << to_string(bottom.shape())
        << " it takes each mean over one value, so its output is always 0";
  }
}

void check_trainable(const Net& net) {
  warn_of_lone_values(net);
  warn_of_exposed_states(net);
  const std::vector<bool> hidden = hidden_layers(net);
  for (int i = 0; i < std::ssize(hidden); ++i) {
    const Layer& layer = *net.layers()[i];
    const LayerParameter& param = layer.layer_param();
    if (param.batch_norm_param().use_global_stats() && lacks_statistics(layer)) {
      fail(
          "{}: use_global_stats is true, but the layer has no statistics; remove the field, or "
          "load weights that have them",
          net.layer_location(i));
    }
    if (hidden[i] && lacks_weight_filler(param) && !layer.blobs().empty() &&
        all_zero(*layer.blobs()[0])) {
      LOG(WARNING) << net.layer_location(i)
                   << ": no weight_filler and no loaded weights, so all its weights are 0 and its "
                      "outputs are unlikely to learn";
    }
  }
}

}  // namespace caffeine
