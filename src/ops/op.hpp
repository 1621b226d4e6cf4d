#pragma once

#include <string>
#include <vector>

#include "ops/gradient.hpp"
#include "ops/lowering.hpp"

namespace caffeine::ops {

// The tensors of one use of an op.
struct Operands {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::vector<Parameter> params;
  bool has_backward = false;
  bool wants_input_gradient = false;  // of input 0

  // The moments (see Sink) of output 0, to be filled; and of each input whose producer filled them.
  Tensor output_moments;
  std::vector<Tensor> input_moments;
  // Likewise one row of sums, from make_sums().
  Tensor output_sums;
  Tensor input_sums;
  // Input 0 comes out of a ReLU, and only the gradient before that ReLU matters.
  bool input_rectified = false;

  // For backward. An output's has its total; an input's is null if it is not wanted.
  std::vector<Gradient*> output_gradients;
  std::vector<Gradient*> input_gradients;

  const Tensor& dy(int output = 0) const { return output_gradients[output]->total(); }
};

// What is computed, in its general, fused form; a lone layer is an op with the options left empty.
// An op lowers itself to steps once, forward and then backward, and may keep tensors in between.
class Op {
 public:
  enum class Style {
    planar,       // Caffe's layout and wide numbers, in and out
    follows,      // any format, the same for the outputs and the inputs
    reduces,      // any format in, planar out
    convolution,  // converts input 0 itself; channels-last and narrow out
  };
  // An input may be held to the planar format whatever the style. An exact one holds labels, so
  // nothing that leads to it may be rounded.
  enum class Need { by_style, planar, exact };

  virtual ~Op() = default;

  virtual std::string name() const = 0;
  virtual Style style() const { return Style::follows; }
  virtual Need need(int /*input*/) const { return Need::by_style; }
  virtual bool differentiable(int /*input*/) const { return true; }
  // See Operands: whether it would use input 0's moments, and whether it can fill output 0's.
  virtual bool wants_moments() const { return false; }
  virtual bool makes_moments() const { return false; }
  // Likewise for plain sums.
  virtual bool wants_sums() const { return false; }
  virtual bool makes_sums() const { return false; }
  // Whether its outputs come out of a ReLU, and their finishing is just that gate and sums.
  virtual bool rectifies() const { return false; }

  virtual void forward(Lowering& lowering, Operands& operands) = 0;
  // Work on an output's gradient that whoever writes it last should do, as in Gradient.
  virtual Sink finishing(Lowering& /*lowering*/, const Operands& /*operands*/, int /*output*/) {
    return {};
  }
  // Gives one contribution to each wanted input gradient, and sets the wanted parameter gradients.
  virtual void backward(Lowering& lowering, Operands& operands) = 0;
};

}  // namespace caffeine::ops
