#include "layers/sources.hpp"

#include <glog/logging.h>

#include "data/arrays.hpp"
#include "data/hdf5_arrays.hpp"
#include "ops/feed.hpp"

namespace caffeine {
namespace {

// Reads images and labels ahead, and transforms them on the device.
class ImageLayer : public DataLayer {
 public:
  using DataLayer::DataLayer;
  Arity arity() const override { return {0, 0, 1, 2}; }
  data::BatchReader& source() const override { return feeder_->reader(); }

 private:
  void LayerSetUp(const Blobs& /*bottom*/, const Blobs& /*top*/) override {
    if (feeder_) return;
    feeder_ = std::make_unique<ops::Feeder>(layer_param_, execution().device,
                                            execution().seed.value_or(0),
                                            layer_param_.transform_param().scale());
  }
  void infer_shapes(const Blobs& /*bottom*/, const Blobs& top) override {
    top[0]->Reshape(source().shape());
    if (top.size() > 1) top[1]->Reshape({source().shape()[0]});
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& /*bottom*/, const Blobs& /*top*/) const override {
    return std::make_shared<ops::FeedOp>(*feeder_);
  }

  std::unique_ptr<ops::Feeder> feeder_;
};

template <class Arrays>
class ArrayLayer : public DataLayer {
 public:
  using DataLayer::DataLayer;
  Arity arity() const override { return {0, 0, 1, kAny}; }
  Arrays& source() const final { return *source_; }

 protected:
  std::shared_ptr<ops::Op> make_op(const Blobs& /*bottom*/, const Blobs& /*top*/) const override {
    return std::make_shared<ops::FeedArraysOp>(*source_);
  }

 private:
  virtual std::unique_ptr<Arrays> open(int tops, uint64_t seed) const = 0;

  void LayerSetUp(const Blobs& /*bottom*/, const Blobs& top) final {
    if (source_) return;
    LOG_IF(WARNING, layer_param_.has_transform_param())
        << "layer \"" << layer_param_.name() << "\" (" << type()
        << ") does not apply its transform_param, in Caffe or here";
    source_ = open(static_cast<int>(top.size()), execution().seed.value_or(0));
  }
  void infer_shapes(const Blobs& /*bottom*/, const Blobs& top) final {
    for (size_t i = 0; i < top.size(); ++i) top[i]->Reshape(source_->shapes().at(i));
  }

  std::unique_ptr<Arrays> source_;
};

class DummyDataLayer : public ArrayLayer<data::FilledArrays> {
 public:
  using ArrayLayer::ArrayLayer;

 private:
  std::unique_ptr<data::FilledArrays> open(int tops, uint64_t seed) const override {
    return std::make_unique<data::FilledArrays>(layer_param_.dummy_data_param(), tops, seed);
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& bottom, const Blobs& top) const override {
    if (const auto values = source().constants())
      return std::make_shared<ops::ConstantsOp>(*values);
    return ArrayLayer::make_op(bottom, top);
  }
};

class MemoryDataLayer : public ArrayLayer<data::GivenArrays> {
 public:
  using ArrayLayer::ArrayLayer;
  Arity arity() const override { return {0, 0, 2, 2}; }

 private:
  std::unique_ptr<data::GivenArrays> open(int /*tops*/, uint64_t /*seed*/) const override {
    return std::make_unique<data::GivenArrays>(layer_param_.memory_data_param(),
                                               execution().blob_type());
  }
};

class Hdf5DataLayer : public ArrayLayer<data::Hdf5Arrays> {
 public:
  using ArrayLayer::ArrayLayer;

 private:
  std::unique_ptr<data::Hdf5Arrays> open(int tops, uint64_t seed) const override {
    require(tops == layer_param_.top_size(), "each top needs the name of a dataset");
    return std::make_unique<data::Hdf5Arrays>(layer_param_, seed);
  }
};

}  // namespace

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

CAFFEINE_REGISTER_LAYER("Input", InputLayer);
CAFFEINE_REGISTER_LAYER("Data", ImageLayer);
CAFFEINE_REGISTER_LAYER("ImageData", ImageLayer);
CAFFEINE_REGISTER_LAYER("WindowData", ImageLayer);
CAFFEINE_REGISTER_LAYER("HDF5Data", Hdf5DataLayer);
CAFFEINE_REGISTER_LAYER("DummyData", DummyDataLayer);
CAFFEINE_REGISTER_LAYER("MemoryData", MemoryDataLayer);

}  // namespace caffeine
