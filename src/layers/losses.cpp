// The less common losses over class labels.
#include "caffeine/io.hpp"
#include "layers/classification.hpp"
#include "layers/loss_param.hpp"

namespace caffeine {
namespace {

using Loss = ops::LabelLossRule::Kind;

Loss hinge(const LayerParameter& p) {
  return p.hinge_loss_param().norm() == caffe::HingeLossParameter::L1 ? Loss::hinge
                                                                      : Loss::squared_hinge;
}
Loss multinomial(const LayerParameter& /*p*/) { return Loss::multinomial; }

// All of an item's values are its classes.
template <Loss (*kLoss)(const LayerParameter&)>
class ItemLossLayer : public ScoreLayer {
 public:
  using ScoreLayer::ScoreLayer;
  Arity arity() const override { return {2, 2, 1, 1}; }
  bool is_loss() const override { return true; }

 private:
  int64_t classes(const Blob& scores) const override { return scores.count() / scores.shape(0); }
  void LayerSetUp(const Blobs& /*bottom*/, const Blobs& /*top*/) override {
    check_unused_loss_param(layer_param_);
  }
  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    require(bottom[1]->count() == bottom[0]->shape(0),
            "{} has {} labels; expected {}, one for each item", bottom_name(1), bottom[1]->count(),
            bottom[0]->shape(0));
    top[0]->Reshape({});
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& bottom, const Blobs& /*top*/) const override {
    return std::make_shared<ops::ScoreOp>(
        ops::ScoreOp::Rule{.kind = ops::ScoreOp::Kind::label_loss,
                           .divisor = static_cast<double>(bottom[0]->shape(0)),
                           .class_axes = bottom[0]->num_axes() - 1,
                           .label_loss = kLoss(layer_param_)});
  }
};

class InfogainLossLayer : public SoftmaxScoreLayer {
 public:
  using SoftmaxScoreLayer::SoftmaxScoreLayer;
  Arity arity() const override { return {2, 3, 1, 2}; }

 private:
  const caffe::InfogainLossParameter& param() const { return layer_param_.infogain_loss_param(); }
  int class_axis() const override { return param().axis(); }

  void LayerSetUp(const Blobs& bottom, const Blobs& /*top*/) override {
    refuse_label_smoothing(layer_param_);
    if (bottom.size() > 2) return;
    require(param().has_source(), "it needs its matrix, as a third bottom or from source");
    BlobProto stored;
    ReadBinaryProto(param().source(), stored);
    matrix_.set_type(execution().blob_type());
    at(param().source(), [&] { matrix_.FromProto(stored); });
    matrix_.set_device(execution().device);
  }
  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    SoftmaxScoreLayer::infer_shapes(bottom, top);
    const int64_t count = (bottom.size() > 2 ? *bottom[2] : matrix_).count();
    const int64_t side = classes(*bottom[0]);
    require(count % side == 0 && count / side == side,
            "the matrix in {0} has {1} values; with {2} classes, expected {2} x {2}",
            bottom.size() > 2 ? bottom_name(2) : param().source(), count, side);
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& bottom, const Blobs& top) const override {
    ops::ScoreOp::Rule rule = softmax_rule(ops::ScoreOp::Kind::label_loss, bottom, top);
    rule.label_loss = Loss::infogain;
    if (bottom.size() == 2) rule.matrix = &matrix_;
    return std::make_shared<ops::ScoreOp>(rule);
  }

  Blob matrix_;
};

CAFFEINE_REGISTER_LAYER("HingeLoss", ItemLossLayer<hinge>);
CAFFEINE_REGISTER_LAYER("MultinomialLogisticLoss", ItemLossLayer<multinomial>);
CAFFEINE_REGISTER_LAYER("InfogainLoss", InfogainLossLayer);

}  // namespace
}  // namespace caffeine
