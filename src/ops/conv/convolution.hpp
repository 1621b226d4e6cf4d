#pragma once

#include "ops/conv/task.hpp"
#include "ops/normalize.hpp"

namespace caffeine::ops {

// Convolution, Deconvolution or InnerProduct, then optionally a frozen channel map folded into the
// weights, the sum with input 1, and a ReLU. Parameters: the weights, the bias, the map's.
class ConvOp : public Op {
 public:
  enum class Kind { convolution, deconvolution, inner_product };
  struct Geometry {
    Kind kind = Kind::convolution;
    int axis = 1;
    Shape input;  // as in Caffe
    int64_t outputs = 0;
    int64_t groups = 1;
    Shape kernel;  // of each spatial axis; none for an inner product
    Shape stride;
    Shape pad;
    Shape dilation;
    bool bias = false;
    bool transposed = false;  // an inner product's weights are inputs x outputs
  };

  explicit ConvOp(Geometry geometry) : geometry_(std::move(geometry)) {}
  const Geometry& geometry() const { return geometry_; }
  // Fusion needs the outputs on axis 1; folding also needs them first in the weights.
  bool fusable() const { return geometry_.axis == 1; }
  bool foldable() const {
    return fusable() && geometry_.kind != Kind::deconvolution && !geometry_.transposed;
  }

  // A 1x1 convolution in two dimensions, at any stride, with no padding or groups.
  bool one_by_one() const {
    return geometry_.kind == Kind::convolution && fusable() && geometry_.groups == 1 &&
           geometry_.kernel == Shape{1, 1} && geometry_.pad == Shape{0, 0};
  }
  // For when its input has been subsampled beforehand.
  void drop_stride() { geometry_.stride = {1, 1}; }

  std::string name() const override;
  Style style() const override;
  bool makes_moments() const override { return fusable(); }
  bool rectifies() const override { return relu; }
  void forward(Lowering& lowering, Operands& operands) override;
  Sink finishing(Lowering& lowering, const Operands& operands, int output) override;
  void backward(Lowering& lowering, Operands& operands) override;

  MapParts folded;
  bool adds = false;
  bool relu = false;
  // As in a Sink.
  Tensor pooled;
  Tensor choices;

 private:
  // How the input is rearranged, beyond its format.
  enum class Input { as_is, flattened, space_to_depth };

  Tensor view(const Tensor& tensor) const;
  Sink view(const Sink& sink) const;
  Input arrangement(const Operands& operands, const Target& target) const;
  Tensor arrange_input(Program& program, const Operands& operands);
  PackedWeights weights_form(const Operands& operands, const Target& target) const;
  void load_parameters(Lowering& lowering, const Operands& operands);
  ConvTask task(ConvPass pass, const Tensor& input, const Tensor& output,
                const Tensor& weights) const;
  void add_input_gradient(Program& program, const Operands& operands, const Sink& dx) const;
  bool wants_bias_gradient(const Operands& operands) const;

  Geometry geometry_;
  Input arrangement_ = Input::as_is;
  Tensor input_;  // as the kernels read it
  PackedWeights weights_;
  Tensor bias_;
};

}  // namespace caffeine::ops
