// BatchNorm, Scale and Bias.
#include "layers/op_layer.hpp"
#include "ops/normalize.hpp"

namespace caffeine {
namespace {

using ops::NormalizeOp;

class BatchNormLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {1, 1, 1, 1}; }
  bool learns(int /*param*/) const override { return false; }

 private:
  static int64_t channels_of(const Blob& blob) { return blob.num_axes() < 2 ? 1 : blob.shape(1); }

  void LayerSetUp(const Blobs& bottom, const Blobs& /*top*/) override {
    const float eps = layer_param_.batch_norm_param().eps();
    require(eps >= 0, "eps is {}; expected 0 or more", eps);
    for (const int64_t size : {channels_of(*bottom[0]), channels_of(*bottom[0]), int64_t{1}})
      AddParameter({size});
  }
  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    require(channels_of(*bottom[0]) == blobs_[0]->count(),
            "{} has {} channels; the statistics are for {}", bottom_name(0),
            channels_of(*bottom[0]), blobs_[0]->count());
    top[0]->ReshapeLike(*bottom[0]);
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& /*bottom*/, const Blobs& /*top*/) const override {
    using Statistics = ops::MapParts::Statistics;
    const caffe::BatchNormParameter& p = layer_param_.batch_norm_param();
    const bool stored =
        p.has_use_global_stats() ? p.use_global_stats() : layer_param_.phase() == TEST;
    auto op = std::make_shared<NormalizeOp>();
    op->parts = {stored ? Statistics::stored : Statistics::batch, p.eps(),
                 p.moving_average_fraction()};
    return op;
  }
};

// Applies to the first bottom a tensor that covers a run of its axes: a parameter, or a second
// bottom.
class BroadcastLayer : public OpLayer {
 public:
  BroadcastLayer(const LayerParameter& param, int axis, int num_axes)
      : OpLayer(param), axis_(axis), num_axes_(num_axes) {}
  Arity arity() const override { return {1, 2, 1, 1}; }

 protected:
  // The shape that the tensor must have.
  Shape covered(const Blobs& bottom) const {
    const auto [first, end] = axes(bottom);
    return {bottom[0]->shape().begin() + first, bottom[0]->shape().begin() + end};
  }
  std::shared_ptr<NormalizeOp> blank_op(const Blobs& bottom) const {
    auto op = std::make_shared<NormalizeOp>();
    std::tie(op->first_axis, op->end_axis) = axes(bottom);
    return op;
  }

 private:
  std::pair<int, int> axes(const Blobs& bottom) const {
    const int count = bottom.size() > 1 ? bottom[1]->num_axes() : num_axes_;
    require(count >= -1, "num_axes is {}; expected -1 or more", count);
    if (count == 0) return {0, 0};
    const int first = bottom[0]->CanonicalAxisIndex(axis_);
    require(count <= bottom[0]->num_axes() - first,
            "{} axes from axis {} on go beyond the {} axes of {}", count, first,
            bottom[0]->num_axes(), bottom_name(0));
    return {first, count < 0 ? bottom[0]->num_axes() : first + count};
  }

  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    const Shape expected = covered(bottom);
    const auto check = [&](const Blob& blob, const std::string& what) {
      if (blob.shape() == expected) return;
      fail("{} has shape {}; for {} of shape {}, expected {}", what, to_string(blob.shape()),
           bottom_name(0), to_string(bottom[0]->shape()), to_string(expected));
    };
    if (bottom.size() > 1) check(*bottom[1], bottom_name(1));
    for (const auto& blob : blobs_) check(*blob, "a parameter");
    top[0]->ReshapeLike(*bottom[0]);
  }

  int axis_;
  int num_axes_;
};

class ScaleLayer : public BroadcastLayer {
 public:
  explicit ScaleLayer(const LayerParameter& param)
      : BroadcastLayer(param, param.scale_param().axis(), param.scale_param().num_axes()) {}

 private:
  void LayerSetUp(const Blobs& bottom, const Blobs& /*top*/) override {
    const caffe::ScaleParameter& p = layer_param_.scale_param();
    FillerParameter filler = p.filler();
    if (!p.has_filler()) filler.set_value(1);
    if (bottom.size() == 1) AddParameter(covered(bottom), filler);
    if (p.bias_term()) AddParameter(covered(bottom), p.bias_filler());
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& bottom, const Blobs& /*top*/) const override {
    const auto op = blank_op(bottom);
    op->parts.gamma = bottom.size() == 1;
    op->parts.beta = layer_param_.scale_param().bias_term();
    if (bottom.size() > 1) op->second = NormalizeOp::Second::gamma;
    return op;
  }
};

class BiasLayer : public BroadcastLayer {
 public:
  explicit BiasLayer(const LayerParameter& param)
      : BroadcastLayer(param, param.bias_param().axis(), param.bias_param().num_axes()) {}

 private:
  void LayerSetUp(const Blobs& bottom, const Blobs& /*top*/) override {
    if (bottom.size() == 1) AddParameter(covered(bottom), layer_param_.bias_param().filler());
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& bottom, const Blobs& /*top*/) const override {
    const auto op = blank_op(bottom);
    op->parts.beta = bottom.size() == 1;
    if (bottom.size() > 1) op->second = NormalizeOp::Second::beta;
    return op;
  }
};

CAFFEINE_REGISTER_LAYER("BatchNorm", BatchNormLayer);
CAFFEINE_REGISTER_LAYER("Scale", ScaleLayer);
CAFFEINE_REGISTER_LAYER("Bias", BiasLayer);

}  // namespace
}  // namespace caffeine
