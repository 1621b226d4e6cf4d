#include "layers/sources.hpp"

namespace caffeine {

void InputLayer::LayerSetUp(const Blobs& /*bottom*/, const Blobs& top) {
  const auto& shapes = layer_param_.input_param().shape();
  require(shapes.size() <= 1 || shapes.size() == std::ssize(top),
          "it has {} shapes for {} tops; expected one for each, or one for all", shapes.size(),
          top.size());
  for (int i = 0; i < std::ssize(top) && !shapes.empty(); ++i) {
    const auto& sizes = shapes[shapes.size() == 1 ? 0 : i].dim();
    top[i]->Reshape(Shape(sizes.begin(), sizes.end()));
  }
}

void DataLayer::LayerSetUp(const Blobs& /*bottom*/, const Blobs& /*top*/) {
  if (feeder_) return;
  feeder_ =
      std::make_shared<ops::Feeder>(layer_param_, execution().device, execution().seed.value_or(0),
                                    layer_param_.transform_param().scale());
}

void DataLayer::infer_shapes(const Blobs& /*bottom*/, const Blobs& top) {
  top[0]->Reshape(reader().shape());
  if (top.size() > 1) top[1]->Reshape({reader().shape()[0]});
}

std::shared_ptr<ops::Op> DataLayer::make_op(const Blobs& /*bottom*/, const Blobs& /*top*/) const {
  return std::make_shared<ops::FeedOp>(*feeder_);
}

CAFFEINE_REGISTER_LAYER("Input", InputLayer);
CAFFEINE_REGISTER_LAYER("Data", DataLayer);

}  // namespace caffeine
