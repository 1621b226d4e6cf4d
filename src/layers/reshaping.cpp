// Layers that give the same values another shape or order.
#include <algorithm>

#include "layers/op_layer.hpp"
#include "ops/routing.hpp"

namespace caffeine {
namespace {

// Replaces a run of axes by others with as many elements.
class RegroupingLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {1, 1, 1, 1}; }

 protected:
  static Shape replaced(Shape shape, int first, int end, const Shape& sizes) {
    const auto place = shape.erase(shape.begin() + first, shape.begin() + end);
    shape.insert(place, sizes.begin(), sizes.end());
    return shape;
  }

 private:
  std::shared_ptr<ops::Op> make_op(const Blobs& /*bottom*/, const Blobs& /*top*/) const override {
    return std::make_shared<ops::ReshapeOp>();
  }
};

class FlattenLayer : public RegroupingLayer {
 public:
  using RegroupingLayer::RegroupingLayer;

 private:
  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    const caffe::FlattenParameter& p = layer_param_.flatten_param();
    const int first = bottom[0]->CanonicalAxisIndex(p.axis());
    const int end = bottom[0]->CanonicalAxisIndex(p.end_axis()) + 1;
    require(first <= end, "end_axis ({}) is before axis ({})", p.end_axis(), p.axis());
    top[0]->Reshape(replaced(bottom[0]->shape(), first, end, {bottom[0]->count(first, end)}));
  }
};

class ReshapeLayer : public RegroupingLayer {
 public:
  using RegroupingLayer::RegroupingLayer;

 private:
  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    const caffe::ReshapeParameter& p = layer_param_.reshape_param();
    const Blob& x = *bottom[0];
    const int rank = x.num_axes();
    const int first = p.axis() >= 0 ? p.axis() : rank + p.axis() + 1;
    require(first >= 0 && first <= rank, "axis is {}; {} has {} axes, so expected {} to {}",
            p.axis(), bottom_name(0), rank, -rank - 1, rank);
    require(p.num_axes() >= -1 && p.num_axes() <= rank - first, "num_axes is {}; expected -1 to {}",
            p.num_axes(), rank - first);
    const int end = p.num_axes() == -1 ? rank : first + p.num_axes();

    Shape sizes(p.shape().dim().begin(), p.shape().dim().end());
    require(std::ranges::count(sizes, -1) <= 1, "shape has more than one dim of -1");
    int64_t left = x.count(first, end);
    for (int i = 0; i < std::ssize(sizes); ++i) {
      require(sizes[i] >= -1, "shape has a dim of {}; expected at least -1", sizes[i]);
      require(sizes[i] != 0 || first + i < rank, "a dim of 0 copies axis {}, but {} has {} axes",
              first + i, bottom_name(0), rank);
      if (sizes[i] == 0) sizes[i] = x.shape(first + i);
      if (sizes[i] > 0) left = left % sizes[i] == 0 ? left / sizes[i] : 0;
    }
    const auto inferred = std::ranges::find(sizes, -1);
    if (inferred == sizes.end() ? left != 1 : left == 0) {
      fail("{} has shape {}, whose {} values do not fit the shape {}", bottom_name(0),
           to_string(x.shape()), x.count(), to_string(replaced(x.shape(), first, end, sizes)));
    }
    if (inferred != sizes.end()) *inferred = left;
    top[0]->Reshape(replaced(x.shape(), first, end, sizes));
  }
};

class PermuteLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {1, 1, 1, 1}; }

 private:
  std::vector<int> order_of(const Blob& blob) const {
    std::vector<int> order;
    for (const uint32_t axis : layer_param_.permute_param().order()) {
      require(std::cmp_less(axis, blob.num_axes()), "order names axis {}, but {} has {} axes", axis,
              bottom_name(0), blob.num_axes());
      require(std::ranges::count(order, axis) == 0, "order names axis {} twice", axis);
      order.push_back(static_cast<int>(axis));
    }
    for (int axis = 0; axis < blob.num_axes(); ++axis) {
      if (std::ranges::count(order, axis) == 0) order.push_back(axis);
    }
    return order;
  }
  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    Shape shape;
    for (const int axis : order_of(*bottom[0])) shape.push_back(bottom[0]->shape(axis));
    top[0]->Reshape(shape);
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& bottom, const Blobs& /*top*/) const override {
    return std::make_shared<ops::PermuteOp>(order_of(*bottom[0]));
  }
};

CAFFEINE_REGISTER_LAYER("Flatten", FlattenLayer);
CAFFEINE_REGISTER_LAYER("Reshape", ReshapeLayer);
CAFFEINE_REGISTER_LAYER("Permute", PermuteLayer);

}  // namespace
}  // namespace caffeine
