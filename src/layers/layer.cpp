#include "caffeine/layer.hpp"

#include <algorithm>
#include <numeric>

#include "caffeine/filler.hpp"
#include "core/random.hpp"
#include "core/require.hpp"
#include "core/stream.hpp"

namespace caffeine {
namespace {

void require_count(const char* what, size_t found, int least, int most) {
  if (std::cmp_greater_equal(found, least) && std::cmp_less_equal(found, most)) return;
  const std::string expected = least == most         ? std::to_string(least)
                               : most == Layer::kAny ? fmt::format("at least {}", least)
                                                     : fmt::format("{} to {}", least, most);
  fail("it has {} {}{}; expected {}", found, what, found == 1 ? "" : "s", expected);
}

}  // namespace

void Layer::SetUp(const Blobs& bottom, const Blobs& top, const Execution& execution) {
  const Arity allowed = arity();
  require_count("bottom", bottom.size(), allowed.min_bottoms, allowed.max_bottoms);
  require_count("top", top.size(), allowed.min_tops, allowed.max_tops);
  const size_t weights = layer_param_.loss_weight_size();
  require(weights == 0 || weights == top.size(), "it has {} loss_weight values for {} tops",
          weights, top.size());

  execution_ = execution;
  const bool doubles = !bottom.empty() && bottom[0]->type() == DType::f64;
  execution_.precision =
      doubles && !execution.precision ? Precision::fp64 : execution.effective_precision();
  if (!execution_.seed) execution_.seed = system_seed();
  const DeviceScope scope(execution_.device);
  for (Blob* blob : top) {
    if (std::ranges::count(bottom, blob) == 0) blob->set_type(execution_.blob_type());
    blob->set_device(execution_.device);
  }

  declared_params_ = 0;
  LayerSetUp(bottom, top);
  require(std::cmp_less_equal(layer_param_.param_size(), blobs_.size()),
          "it has {} param entries, but only {} parameters", layer_param_.param_size(),
          blobs_.size());
  Reshape(bottom, top);
  for (int i = 0; i < std::ssize(top); ++i) {
    if (loss(i) != 0) top[i]->set_diff_values(std::vector<double>(top[i]->count(), loss(i)));
  }
}

double Layer::Forward(const Blobs& bottom, const Blobs& top) {
  require(execution_.seed.has_value(), "Forward was called on a layer before SetUp");
  const DeviceScope scope(execution_.device);
  Reshape(bottom, top);
  execution_.device.is_gpu() ? Forward_gpu(bottom, top) : Forward_cpu(bottom, top);
  ++passes_;
  double total = 0;
  for (int i = 0; i < std::ssize(top); ++i) {
    if (loss(i) == 0) continue;
    const std::vector<double> values = top[i]->data_values();
    total += loss(i) * std::accumulate(values.begin(), values.end(), 0.0);
  }
  return total;
}

void Layer::Backward(const Blobs& top, const std::vector<bool>& propagate_down,
                     const Blobs& bottom) {
  require(propagate_down.size() == bottom.size(), "propagate_down has {} values for {} bottoms",
          propagate_down.size(), bottom.size());
  const DeviceScope scope(execution_.device);
  execution_.device.is_gpu() ? Backward_gpu(top, propagate_down, bottom)
                             : Backward_cpu(top, propagate_down, bottom);
}

double Layer::loss(int top) const {
  if (top < layer_param_.loss_weight_size()) return layer_param_.loss_weight(top);
  return is_loss() && top == 0 ? 1 : 0;
}

bool Layer::param_propagate_down(int param) const {
  return learns(param) && (param >= std::ssize(frozen_) || !frozen_[param]);
}

void Layer::set_param_propagate_down(int param, bool value) {
  if (param >= std::ssize(frozen_)) frozen_.resize(param + 1);
  frozen_[param] = !value;
}

Blob& Layer::AddParameter(const Shape& shape, const FillerParameter& filler) {
  const auto index = static_cast<int>(declared_params_++);
  auto blob = std::make_shared<Blob>(shape, execution_.blob_type());
  if (index < std::ssize(blobs_)) {
    const Blob& given = *blobs_[index];
    require(given.shape() == shape, "parameter {} has shape {}; expected {}", index,
            to_string(given.shape()), to_string(shape));
    if (given.type() != blob->type()) {
      blob->set_data_values(given.data_values());
      blobs_[index] = blob;
    }
  } else {
    if (index < layer_param_.blobs_size()) {
      blob->FromProto(layer_param_.blobs(index), false);
    } else {
      at(fmt::format("parameter {}, of {}", index, to_string(shape)),
         [&] { Fill(filler, *blob, derive_seed(execution_.seed.value_or(0), index)); });
    }
    blobs_.push_back(blob);
  }
  // After filling, since pinning all the weights would be slow and gain nothing.
  blobs_[index]->set_device(execution_.device);
  return *blobs_[index];
}

}  // namespace caffeine
