// Layers built on sums over trailing axes: Reduction, MVN and the two losses on distances.
#include "layers/index_reader.hpp"
#include "layers/loss_param.hpp"
#include "layers/op_layer.hpp"
#include "ops/reduce.hpp"

namespace caffeine {
namespace {

class ReductionLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {1, 1, 1, 1}; }

 private:
  using Param = caffe::ReductionParameter;

  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    const Shape& shape = bottom[0]->shape();
    const int axis = bottom[0]->CanonicalAxisIndex(layer_param_.reduction_param().axis());
    top[0]->Reshape(Shape(shape.begin(), shape.begin() + axis));
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& bottom, const Blobs& top) const override {
    const Param& p = layer_param_.reduction_param();
    const ops::Term term = p.operation() == Param::ASUM    ? ops::Term::magnitude
                           : p.operation() == Param::SUMSQ ? ops::Term::square
                                                           : ops::Term::value;
    const int64_t divisor = p.operation() == Param::MEAN ? bottom[0]->count() / top[0]->count() : 1;
    return std::make_shared<ops::ReductionOp>(term, p.coeff() / static_cast<double>(divisor));
  }
};

class MvnLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {1, 1, 1, 1}; }

 private:
  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    const float eps = layer_param_.mvn_param().eps();
    require(eps >= 0, "eps is {}; expected at least 0", eps);
    Shape shape = bottom[0]->shape();
    if (shape.size() < 4) shape.resize(4, 1);
    top[0]->Reshape(shape);
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& /*bottom*/, const Blobs& top) const override {
    const caffe::MVNParameter& p = layer_param_.mvn_param();
    return std::make_shared<ops::MvnOp>(
        top[0]->count(0, p.across_channels() ? 1 : 2),
        p.normalize_variance() ? std::optional<double>(p.eps()) : std::nullopt);
  }
};

class EuclideanLossLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {2, 2, 1, 1}; }
  bool is_loss() const override { return true; }

 protected:
  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    if (bottom[1]->count() != bottom[0]->count() || bottom[1]->shape(0) != bottom[0]->shape(0)) {
      fail("{} has shape {} and {} has {}; expected as many items, of as many values",
           bottom_name(1), to_string(bottom[1]->shape()), bottom_name(0),
           to_string(bottom[0]->shape()));
    }
    top[0]->Reshape({});
  }

 private:
  void LayerSetUp(const Blobs& /*bottom*/, const Blobs& /*top*/) override {
    check_unused_loss_param(layer_param_);
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& /*bottom*/, const Blobs& /*top*/) const override {
    return std::make_shared<ops::DistanceLossOp>(std::nullopt);
  }
};

class ContrastiveLossLayer : public EuclideanLossLayer, public IndexReader {
 public:
  using EuclideanLossLayer::EuclideanLossLayer;
  Arity arity() const override { return {3, 3, 1, 1}; }
  bool AllowForceBackward(int bottom) const override { return bottom < 2; }
  Indices indices(const Blobs& /*bottom*/) const override { return {2, 2}; }

 private:
  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    EuclideanLossLayer::infer_shapes(bottom, top);
    require(bottom[2]->count() == bottom[0]->shape(0),
            "{} has {} labels; expected {}, one for each pair", bottom_name(2), bottom[2]->count(),
            bottom[0]->shape(0));
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& /*bottom*/, const Blobs& /*top*/) const override {
    const caffe::ContrastiveLossParameter& p = layer_param_.contrastive_loss_param();
    return std::make_shared<ops::DistanceLossOp>(ops::Margin{p.margin(), p.legacy_version()});
  }
};

CAFFEINE_REGISTER_LAYER("Reduction", ReductionLayer);
CAFFEINE_REGISTER_LAYER("MVN", MvnLayer);
CAFFEINE_REGISTER_LAYER("EuclideanLoss", EuclideanLossLayer);
CAFFEINE_REGISTER_LAYER("ContrastiveLoss", ContrastiveLossLayer);

}  // namespace
}  // namespace caffeine
