#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "caffeine/net.hpp"

namespace caffeine::conformance {

// A case's .caffemodel: weights, and the given and expected tensors, whose names begin with '@'.
class Tensors {
 public:
  explicit Tensors(const std::string& file) : entries_(ReadWeights(file)) {}

  std::vector<LayerWeights> weights() const;
  // The entries named PREFIX + NAME, each renamed to NAME.
  std::vector<LayerWeights> with_prefix(std::string_view prefix) const;

 private:
  std::vector<LayerWeights> entries_;
};

std::vector<double> values_of(const BlobProto& proto);

// These throw unless max|got - want| <= 1e-4 max|want| + 1e-5 + slack.
void compare(const std::string& what, const std::vector<double>& got,
             const std::vector<double>& want, double slack = 0);
enum class Part { data, diff };
void compare(const std::string& what, const Blob& got, Part part, const BlobProto& want,
             double slack = 0);
// Each entry names a layer and holds its blobs.
void compare_parameters(const std::string& what, const Net& net, Part part,
                        const std::vector<LayerWeights>& want);

}  // namespace caffeine::conformance
