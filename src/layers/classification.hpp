#pragma once

#include "layers/index_reader.hpp"
#include "layers/op_layer.hpp"
#include "ops/classify.hpp"

namespace caffeine {

// A layer that scores its first bottom against the labels in its second.
class ScoreLayer : public OpLayer, public IndexReader {
 public:
  using OpLayer::OpLayer;
  bool AllowForceBackward(int bottom) const override { return bottom == 0 && is_loss(); }
  Indices indices(const Blobs& bottom) const final { return {1, classes(*bottom[0])}; }

 protected:
  virtual int class_axis() const { return 1; }
  virtual int64_t classes(const Blob& scores) const { return scores.shape(class_axis()); }
  void require_label_for_each_position(const Blobs& bottom) const;
  // For a loss over `all` labels, of which `items` count as the batch.
  ops::ScoreOp::Rule loss_rule(ops::ScoreOp::Kind kind, int64_t all, int64_t items) const;
};

// A loss over the softmax of its scores, which an optional second top shows.
class SoftmaxScoreLayer : public ScoreLayer {
 public:
  using ScoreLayer::ScoreLayer;
  bool is_loss() const override { return true; }

 protected:
  void infer_shapes(const Blobs& bottom, const Blobs& top) override;
  ops::ScoreOp::Rule softmax_rule(ops::ScoreOp::Kind kind, const Blobs& bottom,
                                  const Blobs& top) const;
};

}  // namespace caffeine
