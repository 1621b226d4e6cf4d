// Layers that only move data.
#include "layers/op_layer.hpp"
#include "ops/elementwise.hpp"

namespace caffeine {
namespace {

class SplitLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {1, 1, 1, kAny}; }

 private:
  std::shared_ptr<ops::Op> make_op(const Blobs& /*bottom*/, const Blobs& /*top*/) const override {
    return std::make_shared<ops::IdentityOp>();
  }
};

class ConcatLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {1, kAny, 1, 1}; }

 private:
  int axis_of(const Blob& blob) const {
    const caffe::ConcatParameter& param = layer_param_.concat_param();
    require(!param.has_axis() || !param.has_concat_dim(), "give axis or concat_dim, not both");
    return blob.CanonicalAxisIndex(param.has_concat_dim() ? static_cast<int>(param.concat_dim())
                                                          : param.axis());
  }
  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    const int axis = axis_of(*bottom[0]);
    Shape joined = bottom[0]->shape();
    for (int i = 1; i < std::ssize(bottom); ++i) {
      Shape rest = bottom[i]->shape();
      if (rest.size() == joined.size()) rest[axis] = joined[axis];
      if (rest != joined) {
        fail("{} has shape {} and {} has {}; they may differ only on axis {}", bottom_name(i),
             to_string(bottom[i]->shape()), bottom_name(0), to_string(bottom[0]->shape()), axis);
      }
      joined[axis] += bottom[i]->shape(axis);
    }
    top[0]->Reshape(joined);
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& bottom, const Blobs& /*top*/) const override {
    if (bottom.size() == 1) return std::make_shared<ops::IdentityOp>();
    return std::make_shared<ops::ConcatOp>(axis_of(*bottom[0]));
  }
};

CAFFEINE_REGISTER_LAYER("Split", SplitLayer);
CAFFEINE_REGISTER_LAYER("Concat", ConcatLayer);

}  // namespace
}  // namespace caffeine
