#pragma once

#include "layers/op_layer.hpp"

namespace caffeine {

// LSTM and RNN.
class RecurrentLayer : public OpLayer {
 public:
  explicit RecurrentLayer(const LayerParameter& param);

  Arity arity() const override;
  bool AllowForceBackward(int bottom) const override {
    return bottom == 0 || (bottom == 2 && has_static_);
  }
  bool top_has_gradient(int top) const override { return top == 0; }
  // The states that one pass leaves for the next; none under expose_hidden.
  const Blobs& carried() const { return carried_; }

 private:
  void LayerSetUp(const Blobs& bottom, const Blobs& top) override;
  void infer_shapes(const Blobs& bottom, const Blobs& top) override;
  std::shared_ptr<ops::Op> make_op(const Blobs& bottom, const Blobs& top) const override;
  void require_sequence(const Blobs& bottom) const;

  bool lstm_;
  std::vector<Blob> states_;
  int exposed_;  // how many states are bottoms and tops
  bool has_static_ = false;
  Blobs carried_;
};

}  // namespace caffeine
