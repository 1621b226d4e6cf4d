// Softmax, the two cross-entropy losses, Accuracy and ArgMax.
#include "layers/classification.hpp"

#include "layers/loss_param.hpp"

namespace caffeine {

using Kind = ops::ScoreOp::Kind;

void ScoreLayer::require_label_for_each_position(const Blobs& bottom) const {
  const int64_t expected = bottom[0]->count() / classes(*bottom[0]);
  if (bottom[1]->count() == expected) return;
  fail("{} has {} labels; scores of shape {} with classes on axis {} need {}", bottom_name(1),
       bottom[1]->count(), to_string(bottom[0]->shape()), class_axis(), expected);
}

ops::ScoreOp::Rule ScoreLayer::loss_rule(Kind kind, int64_t all, int64_t items) const {
  using Param = caffe::LossParameter;
  const Param& p = layer_param_.loss_param();
  Param::NormalizationMode mode = p.normalization();
  if (!p.has_normalization()) {
    const bool valid = p.has_normalize() ? p.normalize() : kind != Kind::sigmoid_loss;
    mode = valid ? Param::VALID : Param::BATCH_SIZE;
  }
  ops::ScoreOp::Rule rule{kind};
  if (p.has_ignore_label()) rule.ignore_label = p.ignore_label();
  if (mode == Param::FULL || !p.has_ignore_label()) rule.divisor = static_cast<double>(all);
  if (mode == Param::BATCH_SIZE) rule.divisor = static_cast<double>(items);
  if (mode == Param::NONE) rule.divisor = 1;
  return rule;
}

void SoftmaxScoreLayer::infer_shapes(const Blobs& bottom, const Blobs& top) {
  require_label_for_each_position(bottom);
  top[0]->Reshape({});
  if (top.size() > 1) top[1]->ReshapeLike(*bottom[0]);
}

ops::ScoreOp::Rule SoftmaxScoreLayer::softmax_rule(Kind kind, const Blobs& bottom,
                                                   const Blobs& top) const {
  const int axis = bottom[0]->CanonicalAxisIndex(class_axis());
  ops::ScoreOp::Rule rule = loss_rule(kind, bottom[1]->count(), bottom[0]->count(0, axis));
  rule.axis = axis;
  rule.second_output = top.size() > 1;
  return rule;
}

namespace {

class SoftmaxLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {1, 1, 1, 1}; }

 private:
  int axis_of(const Blob& blob) const {
    return blob.CanonicalAxisIndex(layer_param_.softmax_param().axis());
  }
  void LayerSetUp(const Blobs& bottom, const Blobs& /*top*/) override { axis_of(*bottom[0]); }
  std::shared_ptr<ops::Op> make_op(const Blobs& bottom, const Blobs& /*top*/) const override {
    return std::make_shared<ops::SoftmaxOp>(axis_of(*bottom[0]));
  }
};

class SoftmaxLossLayer : public SoftmaxScoreLayer {
 public:
  using SoftmaxScoreLayer::SoftmaxScoreLayer;
  Arity arity() const override { return {2, 2, 1, 2}; }

 private:
  int class_axis() const override { return layer_param_.softmax_param().axis(); }
  float smoothing() const { return layer_param_.loss_param().label_smoothing(); }
  void LayerSetUp(const Blobs& /*bottom*/, const Blobs& /*top*/) override {
    require(smoothing() >= 0 && smoothing() <= 1, "label_smoothing is {}; expected 0 to 1",
            smoothing());
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& bottom, const Blobs& top) const override {
    ops::ScoreOp::Rule rule = softmax_rule(Kind::softmax_loss, bottom, top);
    rule.smoothing = smoothing();
    return std::make_shared<ops::ScoreOp>(rule);
  }
};

class SigmoidLossLayer : public ScoreLayer {
 public:
  using ScoreLayer::ScoreLayer;
  Arity arity() const override { return {2, 2, 1, 1}; }
  bool is_loss() const override { return true; }

 private:
  int64_t classes(const Blob& /*scores*/) const override { return 2; }
  void LayerSetUp(const Blobs& /*bottom*/, const Blobs& /*top*/) override {
    refuse_label_smoothing(layer_param_);
  }
  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    if (bottom[1]->count() != bottom[0]->count() || bottom[1]->shape(0) != bottom[0]->shape(0)) {
      fail("{} has shape {}; expected a target for each logit of {}, which has shape {}",
           bottom_name(1), to_string(bottom[1]->shape()), bottom_name(0),
           to_string(bottom[0]->shape()));
    }
    top[0]->Reshape({});
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& bottom, const Blobs& /*top*/) const override {
    return std::make_shared<ops::ScoreOp>(
        loss_rule(Kind::sigmoid_loss, bottom[0]->count(), bottom[0]->shape(0)));
  }
};

class AccuracyLayer : public ScoreLayer {
 public:
  using ScoreLayer::ScoreLayer;
  Arity arity() const override { return {2, 2, 1, 2}; }
  bool top_has_gradient(int /*top*/) const override { return false; }

 private:
  const caffe::AccuracyParameter& param() const { return layer_param_.accuracy_param(); }
  int class_axis() const override { return param().axis(); }
  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    require_label_for_each_position(bottom);
    require(param().top_k() >= 1 && param().top_k() <= classes(*bottom[0]),
            "top_k is {}; expected 1 to {}, the number of classes", param().top_k(),
            classes(*bottom[0]));
    top[0]->Reshape({});
    if (top.size() > 1) top[1]->Reshape({classes(*bottom[0])});
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& bottom, const Blobs& top) const override {
    ops::ScoreOp::Rule rule{.kind = Kind::accuracy,
                            .axis = bottom[0]->CanonicalAxisIndex(class_axis()),
                            .top_k = static_cast<int>(param().top_k()),
                            .second_output = top.size() > 1};
    if (param().has_ignore_label()) rule.ignore_label = param().ignore_label();
    return std::make_shared<ops::ScoreOp>(rule);
  }
};

class ArgMaxLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {1, 1, 1, 1}; }
  bool AllowForceBackward(int /*bottom*/) const override { return false; }
  bool top_has_gradient(int /*top*/) const override { return false; }

 private:
  using Result = ops::ArgMaxOp::Result;
  const caffe::ArgMaxParameter& param() const { return layer_param_.argmax_param(); }

  Result result() const {
    if (!param().out_max_val()) return Result::indices;
    return param().has_axis() ? Result::values : Result::both;
  }
  std::pair<int, int> axes_of(const Blob& blob) const {
    const int axis = blob.CanonicalAxisIndex(param().axis());
    return param().has_axis() ? std::pair(axis, axis + 1) : std::pair(1, blob.num_axes());
  }
  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    const auto [first, end] = axes_of(*bottom[0]);
    const int64_t choices = bottom[0]->count(first, end);
    const int64_t top_k = param().top_k();
    require(top_k >= 1 && top_k <= choices, "top_k is {}; expected 1 to {}", top_k, choices);
    if (result() != Result::values) require_exact_indices(choices, execution().blob_type());
    Shape shape = bottom[0]->shape();
    if (param().has_axis()) {
      shape[first] = top_k;
    } else {
      shape = {shape[0], result() == Result::both ? 2 : 1, top_k};
      shape.resize(std::max(bottom[0]->num_axes(), 3), 1);
    }
    top[0]->Reshape(shape);
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& bottom, const Blobs& /*top*/) const override {
    const auto [first, end] = axes_of(*bottom[0]);
    return std::make_shared<ops::ArgMaxOp>(first, end, result());
  }
};

CAFFEINE_REGISTER_LAYER("ArgMax", ArgMaxLayer);
CAFFEINE_REGISTER_LAYER("Softmax", SoftmaxLayer);
CAFFEINE_REGISTER_LAYER("SoftmaxWithLoss", SoftmaxLossLayer);
CAFFEINE_REGISTER_LAYER("SigmoidCrossEntropyLoss", SigmoidLossLayer);
CAFFEINE_REGISTER_LAYER("Accuracy", AccuracyLayer);

}  // namespace
}  // namespace caffeine
