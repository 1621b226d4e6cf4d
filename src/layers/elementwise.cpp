// Layers whose every output element depends on the input elements at the same place.
#include "ops/elementwise.hpp"

#include "layers/op_layer.hpp"

namespace caffeine {
namespace {

ops::Activation relu(const LayerParameter& p) { return ops::Relu{p.relu_param().negative_slope()}; }
ops::Activation sigmoid(const LayerParameter& /*p*/) { return ops::Sigmoid{}; }
ops::Activation tanh(const LayerParameter& /*p*/) { return ops::Tanh{}; }
ops::Activation power(const LayerParameter& p) {
  return ops::Power{p.power_param().power(), p.power_param().scale(), p.power_param().shift()};
}

using Curve = ops::Curve::Kind;

double log_of_base(float base) {
  require(base == -1 || (base > 0 && base != 1),
          "base is {}; expected -1 (for e), or a positive number other than 1", base);
  return base == -1 ? 1 : std::log(double{base});
}

ops::Activation abs_val(const LayerParameter& /*p*/) { return ops::Curve{"abs", Curve::magnitude}; }
ops::Activation bnll(const LayerParameter& /*p*/) { return ops::Curve{"BNLL", Curve::softplus}; }
ops::Activation clip(const LayerParameter& p) {
  const caffe::ClipParameter& range = p.clip_param();
  require(range.has_min() && range.has_max(), "clip_param needs min and max");
  require(range.min() <= range.max(), "min ({}) is above max ({})", range.min(), range.max());
  return ops::Curve{"clip", Curve::clip, range.min(), range.max()};
}
ops::Activation elu(const LayerParameter& p) {
  return ops::Curve{"ELU", Curve::elu, p.elu_param().alpha()};
}
ops::Activation exp(const LayerParameter& p) {
  const caffe::ExpParameter& e = p.exp_param();
  const double rate = e.base() == 1 ? 0 : log_of_base(e.base());
  return ops::Curve{"exp", Curve::exp, rate * e.scale(), rate * e.shift()};
}
ops::Activation log(const LayerParameter& p) {
  const caffe::LogParameter& l = p.log_param();
  return ops::Curve{"log", Curve::log, l.scale(), l.shift(), 1 / log_of_base(l.base())};
}
ops::Activation swish(const LayerParameter& p) {
  return ops::Curve{"swish", Curve::swish, p.swish_param().beta()};
}
ops::Activation threshold(const LayerParameter& p) {
  return ops::Curve{"threshold", Curve::threshold, p.threshold_param().threshold()};
}

template <ops::Activation (*kFunction)(const LayerParameter&)>
class ActivationLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {1, 1, 1, 1}; }

 private:
  void LayerSetUp(const Blobs& /*bottom*/, const Blobs& /*top*/) override {
    kFunction(layer_param_);  // for its checks
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& /*bottom*/, const Blobs& /*top*/) const override {
    return std::make_shared<ops::ActivationOp>(kFunction(layer_param_));
  }
};

class PreluLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {1, 1, 1, 1}; }

 private:
  void LayerSetUp(const Blobs& bottom, const Blobs& /*top*/) override {
    const caffe::PReLUParameter& param = layer_param_.prelu_param();
    FillerParameter filler = param.filler();
    if (!param.has_filler()) filler.set_value(0.25F);
    AddParameter(param.channel_shared() ? Shape{} : Shape{bottom[0]->shape(1)}, filler);
  }
  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    require(
        layer_param_.prelu_param().channel_shared() || bottom[0]->shape(1) == blobs_[0]->count(),
        "{} has {} channels; the slopes are for {}", bottom_name(0), bottom[0]->shape(1),
        blobs_[0]->count());
    top[0]->ReshapeLike(*bottom[0]);
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& /*bottom*/, const Blobs& /*top*/) const override {
    return std::make_shared<ops::PreluOp>();
  }
};

class DropoutLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {1, 1, 1, 1}; }

 private:
  float ratio() const { return layer_param_.dropout_param().dropout_ratio(); }
  void LayerSetUp(const Blobs& /*bottom*/, const Blobs& /*top*/) override {
    require(ratio() >= 0 && ratio() < 1, "dropout_ratio is {}; expected at least 0 and below 1",
            ratio());
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& /*bottom*/, const Blobs& /*top*/) const override {
    if (layer_param_.phase() == TEST || ratio() == 0) return std::make_shared<ops::IdentityOp>();
    return std::make_shared<ops::DropoutOp>(ratio());
  }
};

class EltwiseLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {2, kAny, 1, 1}; }

 private:
  using Param = caffe::EltwiseParameter;

  void LayerSetUp(const Blobs& bottom, const Blobs& /*top*/) override {
    const Param& param = layer_param_.eltwise_param();
    if (param.coeff().empty()) return;
    require(param.coeff_size() == std::ssize(bottom), "it has {} coeff values for {} bottoms",
            param.coeff_size(), bottom.size());
    require(param.operation() != Param::PROD, "coeff is for the operation SUM, not PROD");
  }
  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    for (int i = 1; i < std::ssize(bottom); ++i) {
      if (bottom[i]->shape() == bottom[0]->shape()) continue;
      fail("{} has shape {}, but {} has {}", bottom_name(i), to_string(bottom[i]->shape()),
           bottom_name(0), to_string(bottom[0]->shape()));
    }
    top[0]->ReshapeLike(*bottom[0]);
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& bottom, const Blobs& /*top*/) const override {
    using Kind = ops::EltwiseOp::Kind;
    const Param& param = layer_param_.eltwise_param();
    std::vector<float> weights(param.coeff().begin(), param.coeff().end());
    weights.resize(bottom.size(), 1);
    const Kind kind = param.operation() == Param::SUM    ? Kind::sum
                      : param.operation() == Param::PROD ? Kind::product
                                                         : Kind::maximum;
    return std::make_shared<ops::EltwiseOp>(kind, weights);
  }
};

CAFFEINE_REGISTER_LAYER("ReLU", ActivationLayer<relu>);
CAFFEINE_REGISTER_LAYER("Sigmoid", ActivationLayer<sigmoid>);
CAFFEINE_REGISTER_LAYER("TanH", ActivationLayer<tanh>);
CAFFEINE_REGISTER_LAYER("Power", ActivationLayer<power>);
CAFFEINE_REGISTER_LAYER("AbsVal", ActivationLayer<abs_val>);
CAFFEINE_REGISTER_LAYER("BNLL", ActivationLayer<bnll>);
CAFFEINE_REGISTER_LAYER("Clip", ActivationLayer<clip>);
CAFFEINE_REGISTER_LAYER("ELU", ActivationLayer<elu>);
CAFFEINE_REGISTER_LAYER("Exp", ActivationLayer<exp>);
CAFFEINE_REGISTER_LAYER("Log", ActivationLayer<log>);
CAFFEINE_REGISTER_LAYER("Swish", ActivationLayer<swish>);
CAFFEINE_REGISTER_LAYER("Threshold", ActivationLayer<threshold>);
CAFFEINE_REGISTER_LAYER("PReLU", PreluLayer);
CAFFEINE_REGISTER_LAYER("Dropout", DropoutLayer);
CAFFEINE_REGISTER_LAYER("Eltwise", EltwiseLayer);

}  // namespace
}  // namespace caffeine
