#pragma once

#include "data/source.hpp"
#include "layers/op_layer.hpp"

// The layers that have no bottoms.
namespace caffeine {

// Its tops are the caller's to shape and fill.
class InputLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {0, 0, 1, kAny}; }

 private:
  void LayerSetUp(const Blobs& bottom, const Blobs& top) override;
  void infer_shapes(const Blobs& /*bottom*/, const Blobs& /*top*/) override {}
  std::shared_ptr<ops::Op> make_op(const Blobs& /*bottom*/, const Blobs& /*top*/) const override {
    return nullptr;
  }
};

// A layer that reads on from pass to pass.
class DataLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  virtual data::Source& source() const = 0;  // after SetUp
};

}  // namespace caffeine
