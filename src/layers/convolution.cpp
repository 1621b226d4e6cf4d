// Convolution, Deconvolution, Im2col and InnerProduct.
#include "ops/conv/convolution.hpp"

#include "layers/op_layer.hpp"
#include "layers/spatial_fields.hpp"
#include "ops/patches.hpp"

namespace caffeine {
namespace {

using Kind = ops::ConvOp::Kind;

// A layer that slides the window of its convolution_param.
class WindowLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;

 protected:
  void read_geometry(Kind kind, const Blobs& bottom) {
    const caffe::ConvolutionParameter& p = layer_param_.convolution_param();
    const int axis = bottom[0]->CanonicalAxisIndex(p.axis());
    const size_t axes = bottom[0]->num_axes() - axis - 1;
    require(axes <= ops::Patches::kMostAxes, "{} has {} spatial axes; the limit is {}",
            bottom_name(0), axes, ops::Patches::kMostAxes);
    const auto list = [](const auto& field) {
      return std::vector<int64_t>(field.begin(), field.end());
    };
    geometry_ = {.kind = kind,
                 .axis = axis,
                 .input = bottom[0]->shape(),
                 .outputs = p.num_output(),
                 .groups = p.group(),
                 .kernel = SpatialField{"kernel_size", "kernel", list(p.kernel_size()),
                                        given(p.has_kernel_h(), p.kernel_h()),
                                        given(p.has_kernel_w(), p.kernel_w())}
                               .sizes(axes, std::nullopt),
                 .stride = SpatialField{"stride", "stride", list(p.stride()),
                                        given(p.has_stride_h(), p.stride_h()),
                                        given(p.has_stride_w(), p.stride_w())}
                               .sizes(axes, 1),
                 .pad = SpatialField{"pad", "pad", list(p.pad()), given(p.has_pad_h(), p.pad_h()),
                                     given(p.has_pad_w(), p.pad_w())}
                            .sizes(axes, 0),
                 .dilation = SpatialField{"dilation", "", list(p.dilation())}.sizes(axes, 1),
                 .bias = p.bias_term()};
  }

  Shape output_shape(const Shape& input, int64_t channels) const {
    Shape shape = input;
    shape[geometry_.axis] = channels;
    for (size_t j = 0; j < geometry_.kernel.size(); ++j)
      shape[geometry_.axis + 1 + j] = output_size(shape[geometry_.axis + 1 + j], j);
    return shape;
  }

  ops::ConvOp::Geometry geometry_;

 private:
  int64_t output_size(int64_t input, size_t axis) const {
    const int64_t span = geometry_.dilation[axis] * (geometry_.kernel[axis] - 1) + 1;
    const int64_t padding = 2 * geometry_.pad[axis];
    require(input <= INT32_MAX, "a spatial size of {} is over the limit of 2^31", input);
    if (geometry_.kind == Kind::deconvolution) {
      const int64_t size = geometry_.stride[axis] * (input - 1) + span;
      require(size > padding, "pad ({}) takes away all {} outputs of spatial axis {}", padding / 2,
              size, axis);
      return size - padding;
    }
    require(input + padding >= span,
            "the kernel spans {} on spatial axis {}, but {} has only {} with padding", span, axis,
            bottom_name(0), input + padding);
    return (input + padding - span) / geometry_.stride[axis] + 1;
  }
};

template <Kind kKind>
class ConvolutionLayer : public WindowLayer {
 public:
  using WindowLayer::WindowLayer;
  Arity arity() const override { return {1, kAny, 1, kAny}; }

 private:
  bool pairwise() const override { return true; }

  void LayerSetUp(const Blobs& bottom, const Blobs& top) override {
    const caffe::ConvolutionParameter& p = layer_param_.convolution_param();
    require(bottom.size() == top.size(), "it has {} bottoms and {} tops; expected as many of each",
            bottom.size(), top.size());
    read_geometry(kKind, bottom);

    const int64_t channels = bottom[0]->shape(geometry_.axis);
    require(p.num_output() > 0, "num_output is missing or 0");
    require(p.group() > 0 && channels % p.group() == 0,
            "group ({}) must divide the {} channels of {}", p.group(), channels, bottom_name(0));
    require(p.num_output() % p.group() == 0, "group ({}) must divide num_output ({})", p.group(),
            p.num_output());
    Shape filters = kKind == Kind::convolution ? Shape{p.num_output(), channels / p.group()}
                                               : Shape{channels, p.num_output() / p.group()};
    filters.insert(filters.end(), geometry_.kernel.begin(), geometry_.kernel.end());
    AddParameter(filters, p.weight_filler());
    if (p.bias_term()) AddParameter({p.num_output()}, p.bias_filler());
  }

  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    const int axis = geometry_.axis;
    for (int i = 0; i < std::ssize(bottom); ++i) {
      const Shape& shape = bottom[i]->shape();
      if (shape.size() != geometry_.input.size() || shape[axis] != geometry_.input[axis]) {
        fail("{} has shape {}; the weights are for {} axes and {} channels", bottom_name(i),
             to_string(shape), geometry_.input.size(), geometry_.input[axis]);
      }
      top[i]->Reshape(output_shape(shape, geometry_.outputs));
    }
  }

  std::shared_ptr<ops::Op> make_op(const Blobs& bottom, const Blobs& /*top*/) const override {
    ops::ConvOp::Geometry geometry = geometry_;
    geometry.input = bottom[0]->shape();
    return std::make_shared<ops::ConvOp>(geometry);
  }
};

class Im2colLayer : public WindowLayer {
 public:
  using WindowLayer::WindowLayer;
  Arity arity() const override { return {1, 1, 1, 1}; }

 private:
  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    read_geometry(Kind::convolution, bottom);
    Shape patch = geometry_.kernel;
    patch.push_back(bottom[0]->shape(geometry_.axis));
    top[0]->Reshape(output_shape(bottom[0]->shape(), element_count(patch)));
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& /*bottom*/, const Blobs& /*top*/) const override {
    return std::make_shared<ops::PatchesOp>(geometry_.axis,
                                            ops::Patches{.kernel = geometry_.kernel,
                                                         .stride = geometry_.stride,
                                                         .pad = geometry_.pad,
                                                         .dilation = geometry_.dilation});
  }
};

class InnerProductLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {1, 1, 1, 1}; }

 private:
  const caffe::InnerProductParameter& param() const { return layer_param_.inner_product_param(); }

  void LayerSetUp(const Blobs& bottom, const Blobs& /*top*/) override {
    const int64_t inputs = bottom[0]->count(bottom[0]->CanonicalAxisIndex(param().axis()));
    const int64_t outputs = param().num_output();
    require(outputs > 0, "num_output is missing or 0");
    AddParameter(param().transpose() ? Shape{inputs, outputs} : Shape{outputs, inputs},
                 param().weight_filler());
    if (param().bias_term()) AddParameter({outputs}, param().bias_filler());
  }

  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    const int axis = bottom[0]->CanonicalAxisIndex(param().axis());
    const int64_t inputs = blobs_[0]->shape(param().transpose() ? 0 : 1);
    if (bottom[0]->count(axis) != inputs) {
      fail("{} has shape {}, which gives {} inputs; the weights are for {}", bottom_name(0),
           to_string(bottom[0]->shape()), bottom[0]->count(axis), inputs);
    }
    Shape shape(bottom[0]->shape().begin(), bottom[0]->shape().begin() + axis);
    shape.push_back(param().num_output());
    top[0]->Reshape(shape);
  }

  std::shared_ptr<ops::Op> make_op(const Blobs& bottom, const Blobs& /*top*/) const override {
    return std::make_shared<ops::ConvOp>(
        ops::ConvOp::Geometry{.kind = Kind::inner_product,
                              .axis = bottom[0]->CanonicalAxisIndex(param().axis()),
                              .input = bottom[0]->shape(),
                              .outputs = param().num_output(),
                              .bias = param().bias_term(),
                              .transposed = param().transpose()});
  }
};

CAFFEINE_REGISTER_LAYER("Convolution", ConvolutionLayer<Kind::convolution>);
CAFFEINE_REGISTER_LAYER("Deconvolution", ConvolutionLayer<Kind::deconvolution>);
CAFFEINE_REGISTER_LAYER("Im2col", Im2colLayer);
CAFFEINE_REGISTER_LAYER("InnerProduct", InnerProductLayer);

}  // namespace
}  // namespace caffeine
