// Layers that only move data.
#include "ops/routing.hpp"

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

class SliceLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {1, 1, 1, kAny}; }

 private:
  const caffe::SliceParameter& param() const { return layer_param_.slice_param(); }
  int axis_of(const Blob& blob) const {
    require(!param().has_axis() || !param().has_slice_dim(), "give axis or slice_dim, not both");
    return blob.CanonicalAxisIndex(param().has_slice_dim() ? static_cast<int>(param().slice_dim())
                                                           : param().axis());
  }
  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    const int axis = axis_of(*bottom[0]);
    Shape shape = bottom[0]->shape();
    const int64_t size = shape[axis];
    const auto parts = static_cast<int>(top.size());
    const auto& points = param().slice_point();
    require(!points.empty() || size % parts == 0,
            "{} has size {} on axis {}, which does not divide among {} tops; give slice_point",
            bottom_name(0), size, axis, parts);
    require(points.empty() || points.size() == parts - 1,
            "it has {} slice_point values for {} tops; expected {}", points.size(), parts,
            parts - 1);
    int64_t first = 0;
    for (int i = 0; i < parts; ++i) {
      const int64_t end = i < points.size() ? points[i]
                          : points.empty()  ? first + size / parts
                                            : size;
      require(i >= points.size() || (end > first && end < size),
              "slice_point is {}; expected above {} and below {}, the size of axis {}", end, first,
              size, axis);
      shape[axis] = end - std::exchange(first, end);
      top[i]->Reshape(shape);
    }
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& bottom, const Blobs& top) const override {
    if (top.size() == 1) return std::make_shared<ops::IdentityOp>();
    return std::make_shared<ops::SliceOp>(axis_of(*bottom[0]), top.size());
  }
};

class CropLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {2, 2, 1, 1}; }

 private:
  int axis_of(const Blob& blob) const {
    return blob.CanonicalAxisIndex(layer_param_.crop_param().axis());
  }
  Shape offsets_of(const Blob& blob) const {
    const auto& given = layer_param_.crop_param().offset();
    const int cut = blob.num_axes() - axis_of(blob);
    require(given.size() <= 1 || given.size() == cut,
            "offset has {} values; expected 1, or {} (one for each cut axis)", given.size(), cut);
    Shape offsets(axis_of(blob), 0);
    offsets.insert(offsets.end(), given.begin(), given.end());
    offsets.resize(blob.num_axes(), given.empty() ? 0 : given[0]);
    return offsets;
  }
  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    require(bottom[1]->num_axes() == bottom[0]->num_axes(), "{} has {} axes, but {} has {}",
            bottom_name(1), bottom[1]->num_axes(), bottom_name(0), bottom[0]->num_axes());
    const Shape offsets = offsets_of(*bottom[0]);
    Shape shape = bottom[0]->shape();
    for (int axis = axis_of(*bottom[0]); axis < std::ssize(shape); ++axis) {
      const int64_t size = bottom[1]->shape(axis);
      require(offsets[axis] + size <= shape[axis],
              "on axis {}, a size of {} at offset {} does not fit in the {} of {}", axis, size,
              offsets[axis], shape[axis], bottom_name(0));
      shape[axis] = size;
    }
    top[0]->Reshape(shape);
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& bottom, const Blobs& /*top*/) const override {
    return std::make_shared<ops::CropOp>(offsets_of(*bottom[0]));
  }
};

class TileLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {1, 1, 1, 1}; }

 private:
  int axis_of(const Blob& blob) const {
    return blob.CanonicalAxisIndex(layer_param_.tile_param().axis());
  }
  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    Shape shape = bottom[0]->shape();
    int64_t& size = shape[axis_of(*bottom[0])];
    const int tiles = layer_param_.tile_param().tiles();
    require(tiles >= 1 && tiles <= INT32_MAX / size, "tiles is {}; expected 1 to {}", tiles,
            INT32_MAX / size);
    size *= tiles;
    top[0]->Reshape(shape);
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& bottom, const Blobs& /*top*/) const override {
    return std::make_shared<ops::TileOp>(axis_of(*bottom[0]));
  }
};

class SilenceLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {1, kAny, 0, 0}; }

 private:
  std::shared_ptr<ops::Op> make_op(const Blobs& /*bottom*/, const Blobs& /*top*/) const override {
    return std::make_shared<ops::SilenceOp>();
  }
};

class ParameterLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {0, 0, 1, 1}; }

 private:
  void LayerSetUp(const Blobs& /*bottom*/, const Blobs& /*top*/) override {
    const auto& sizes = layer_param_.parameter_param().shape().dim();
    const Shape shape(sizes.begin(), sizes.end());
    require(element_count(shape) > 0, "its shape, {}, is empty", to_string(shape));
    AddParameter(shape);
  }
  void infer_shapes(const Blobs& /*bottom*/, const Blobs& top) override {
    top[0]->ReshapeLike(*blobs_[0]);
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& /*bottom*/, const Blobs& /*top*/) const override {
    return std::make_shared<ops::ParameterOp>();
  }
};

CAFFEINE_REGISTER_LAYER("Split", SplitLayer);
CAFFEINE_REGISTER_LAYER("Concat", ConcatLayer);
CAFFEINE_REGISTER_LAYER("Slice", SliceLayer);
CAFFEINE_REGISTER_LAYER("Crop", CropLayer);
CAFFEINE_REGISTER_LAYER("Tile", TileLayer);
CAFFEINE_REGISTER_LAYER("Silence", SilenceLayer);
CAFFEINE_REGISTER_LAYER("Parameter", ParameterLayer);

}  // namespace
}  // namespace caffeine
