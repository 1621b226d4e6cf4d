#pragma once

#include "layers/op_layer.hpp"
#include "ops/classify.hpp"

namespace caffeine {

// A layer that scores its first bottom against the labels in its second.
class ScoreLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  bool AllowForceBackward(int bottom) const override { return bottom == 0 && is_loss(); }
  virtual int64_t classes(const Blob& scores) const { return scores.shape(class_axis()); }

 protected:
  virtual int class_axis() const = 0;
  void require_label_for_each_position(const Blobs& bottom) const;
  // For a loss over `all` labels, of which `items` count as the batch.
  ops::ScoreOp::Rule loss_rule(ops::ScoreOp::Kind kind, int64_t all, int64_t items) const;
};

}  // namespace caffeine
