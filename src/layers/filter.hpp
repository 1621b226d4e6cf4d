#pragma once

#include <optional>

#include "layers/op_layer.hpp"

namespace caffeine {

// Keeps the items for which its last bottom is not 0, so its tops' shapes depend on data.
class FilterLayer : public OpLayer {
 public:
  static constexpr int64_t kUnknown = -1;

  using OpLayer::OpLayer;
  Arity arity() const override { return {2, kAny, 1, kAny}; }
  bool AllowForceBackward(int bottom) const override { return bottom != selector_; }

  // In a Net the selector has no contents while shapes are inferred, so the Net says how many items
  // to expect. The tops then have at least one, and the Net hides them if none is selected.
  std::optional<int64_t> expected;

 private:
  void infer_shapes(const Blobs& bottom, const Blobs& top) override;
  std::shared_ptr<ops::Op> make_op(const Blobs& bottom, const Blobs& top) const override;

  int selector_ = -1;
};

}  // namespace caffeine
