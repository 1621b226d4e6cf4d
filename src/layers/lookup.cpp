// Layers that pick rows by index.
#include "ops/lookup.hpp"

#include "layers/index_reader.hpp"
#include "layers/op_layer.hpp"

namespace caffeine {
namespace {

class EmbedLayer : public OpLayer, public IndexReader {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {1, 1, 1, 1}; }
  bool AllowForceBackward(int /*bottom*/) const override { return false; }
  Indices indices(const Blobs& /*bottom*/) const override { return {0, param().input_dim()}; }

 private:
  const caffe::EmbedParameter& param() const { return layer_param_.embed_param(); }

  void LayerSetUp(const Blobs& /*bottom*/, const Blobs& /*top*/) override {
    require(param().num_output() > 0, "num_output is missing or 0");
    require(param().input_dim() > 0, "input_dim is missing or 0");
    require_exact_indices(param().input_dim(), execution().blob_type());
    AddParameter({param().input_dim(), param().num_output()}, param().weight_filler());
    if (param().bias_term()) AddParameter({param().num_output()}, param().bias_filler());
  }
  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    Shape shape = bottom[0]->shape();
    shape.push_back(param().num_output());
    top[0]->Reshape(shape);
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& /*bottom*/, const Blobs& /*top*/) const override {
    return std::make_shared<ops::EmbedOp>();
  }
};

class BatchReindexLayer : public OpLayer, public IndexReader {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {2, 2, 1, 1}; }
  bool AllowForceBackward(int bottom) const override { return bottom == 0; }
  Indices indices(const Blobs& bottom) const override { return {1, bottom[0]->shape(0)}; }

 private:
  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    require(bottom[1]->num_axes() == 1, "{} has {} axes; expected 1, a list of indices",
            bottom_name(1), bottom[1]->num_axes());
    require_exact_indices(bottom[0]->shape(0), execution().blob_type());
    Shape shape = bottom[0]->shape();
    shape[0] = bottom[1]->count();
    top[0]->Reshape(shape);
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& /*bottom*/, const Blobs& /*top*/) const override {
    return std::make_shared<ops::ReindexOp>();
  }
};

CAFFEINE_REGISTER_LAYER("Embed", EmbedLayer);
CAFFEINE_REGISTER_LAYER("BatchReindex", BatchReindexLayer);

}  // namespace
}  // namespace caffeine
