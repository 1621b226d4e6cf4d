#include "conformance/tensors.hpp"

#include <algorithm>
#include <cmath>

#include "core/require.hpp"

namespace caffeine::conformance {

std::vector<LayerWeights> Tensors::weights() const {
  std::vector<LayerWeights> layers = entries_;
  std::erase_if(layers, [](const LayerWeights& entry) { return entry.name.starts_with('@'); });
  return layers;
}

std::vector<LayerWeights> Tensors::with_prefix(std::string_view prefix) const {
  std::vector<LayerWeights> found;
  for (const LayerWeights& entry : entries_) {
    if (!entry.name.starts_with(prefix)) continue;
    require(!entry.blobs.empty(), "the entry {} holds no tensor", entry.name);
    found.push_back({entry.name.substr(prefix.size()), "", entry.blobs});
  }
  return found;
}

std::vector<double> values_of(const BlobProto& proto) {
  Blob blob({0}, DType::f64);
  blob.FromProto(proto);
  return blob.data_values();
}

void compare(const std::string& what, const std::vector<double>& got,
             const std::vector<double>& want, double slack) {
  require(got.size() == want.size(), "{} has {} values; expected {}", what, got.size(),
          want.size());
  double largest = 0;
  size_t worst = 0;
  const auto error = [&](size_t i) { return std::abs(got[i] - want[i]); };
  for (size_t i = 0; i < got.size(); ++i) {
    require(std::isfinite(error(i)), "{}: element {} is {}; expected {:g}", what, i, got[i],
            want[i]);
    largest = std::max(largest, std::abs(want[i]));
    if (error(i) > error(worst)) worst = i;
  }
  const double tolerance = 1e-4 * largest + 1e-5 + slack;
  if (!got.empty() && error(worst) > tolerance) {
    fail("{}: element {} is {:.7g}; expected {:.7g} within {:.2g}", what, worst, got[worst],
         want[worst], tolerance);
  }
}

void compare(const std::string& what, const Blob& got, Part part, const BlobProto& want,
             double slack) {
  require(got.ShapeEquals(want), "{} has shape {}; expected {}", what, to_string(got.shape()),
          to_string(shape_of(want)));
  compare(what, part == Part::data ? got.data_values() : got.diff_values(), values_of(want), slack);
}

void compare_parameters(const std::string& what, const Net& net, Part part,
                        const std::vector<LayerWeights>& want) {
  for (const LayerWeights& entry : want) {
    if (entry.blobs.empty()) continue;
    const std::shared_ptr<Layer> layer = net.layer_by_name(entry.name);
    require(layer && layer->blobs().size() == entry.blobs.size(),
            "{}{}: expected a layer with {} blobs", what, entry.name, entry.blobs.size());
    for (size_t i = 0; i < entry.blobs.size(); ++i) {
      compare(fmt::format("{}{} blob {}", what, entry.name, i), *layer->blobs()[i], part,
              entry.blobs[i]);
    }
  }
}

}  // namespace caffeine::conformance
