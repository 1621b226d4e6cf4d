#include "ops/conv/convolution.hpp"

#include "ops/conv/choose.hpp"
#include "ops/kernels/copy.hpp"
#include "ops/kernels/weights.hpp"

namespace caffeine::ops {
namespace {

// Below this many weights, an inner product reorders its columns to suit a channels-last input.
// Above it, reordering the input is cheaper.
constexpr int64_t kMostReorderedWeights = 1 << 20;
constexpr int64_t kThinChannels = 4;

int64_t product(const Shape& shape, size_t first, size_t end) {
  return element_count(Shape(shape.begin() + first, shape.begin() + end));
}

// Tensor cores want wide groups, so narrow ones are joined, at the price of multiplying by zeros.
// Depthwise convolutions have kernels of their own.
int64_t groups_to_merge(const Shape& weights, int64_t groups, const Target& target) {
  constexpr int64_t kWidest = 64;
  const int64_t filters = weights[0] / groups;
  const int64_t channels = weights[1];
  const bool tensor_cores =
      target.tuned && target.device.is_gpu() && target.precision != Precision::fp32;
  if (!(tensor_cores || target.fuses_eagerly) || filters * channels == 1) return 1;
  for (int64_t merged = kWidest / std::max(filters, channels); merged > 1; --merged) {
    const bool whole_packs =
        merged * filters % kChannelPack == 0 && merged * channels % kChannelPack == 0;
    if (groups % merged == 0 && whole_packs) return merged;
  }
  return 1;
}

// Dense memory under other sizes, which must leave each value where it is.
Tensor recast(Tensor tensor, const Shape& shape) {
  tensor.shape = shape;
  tensor.pitch = tensor.channels();
  tensor.padding = 0;
  return tensor;
}

}  // namespace

std::string ConvOp::name() const {
  constexpr std::array kNames{"convolution", "deconvolution", "inner product"};
  return kNames[static_cast<int>(geometry_.kind)] + std::string(geometry_.bias ? " + bias" : "") +
         (folded.empty() ? "" : " + folded " + folded.name()) + (adds ? " + add" : "") +
         (relu ? " + ReLU" : "");
}

Op::Style ConvOp::style() const {
  const Geometry& g = geometry_;
  if (g.axis != 1) return Style::planar;
  if (g.kind == Kind::inner_product) return Style::convolution;
  // Padding the channels would break the groups.
  const bool depthwise = g.groups == g.input[1] && g.groups == g.outputs;
  const bool whole_packs = g.input[1] % kChannelPack == 0 && g.outputs % kChannelPack == 0;
  return g.kernel.size() == 2 && (g.groups == 1 || depthwise || whole_packs) ? Style::convolution
                                                                             : Style::planar;
}

// An input or output as items x channels x spatial axes, with the padding counted as channels.
Tensor ConvOp::view(const Tensor& tensor) const {
  const Shape& shape = tensor.shape;
  const int axis = geometry_.axis;
  if (geometry_.kind != Kind::inner_product) {
    Shape folded_items(shape.begin() + axis, shape.end());
    folded_items.insert(folded_items.begin(), product(shape, 0, axis));
    return tensor.channels_last() ? tensor.padded() : tensor.reshaped(folded_items);
  }
  if (!tensor.channels_last()) {
    return tensor.reshaped({product(shape, 0, axis), product(shape, axis, shape.size())});
  }
  Tensor row = recast(tensor, {tensor.items(), tensor.lanes() * tensor.positions(), 1, 1});
  if (tensor.positions() == 1) row.pitch = tensor.pitch;
  return row;
}

Sink ConvOp::view(const Sink& sink) const {
  return sink.viewed([&](const Tensor& tensor) { return view(tensor); });
}

ConvOp::Input ConvOp::arrangement(const Operands& operands, const Target& target) const {
  const Geometry& g = geometry_;
  const Tensor& x = operands.inputs[0];
  if (!operands.outputs[0].channels_last()) return Input::as_is;
  if (g.kind == Kind::inner_product) {
    const bool reorders_weights = x.channels_last() && x.dense() && !g.transposed &&
                                  operands.params[0].data.count() <= kMostReorderedWeights;
    return x.positions() == 1 || reorders_weights ? Input::as_is : Input::flattened;
  }
  // A thin strided convolution wastes most of a tensor core; with its stride folded into the
  // channels it is an ordinary one.
  const bool thin = g.kind == Kind::convolution && g.groups == 1 && x.channels() <= kThinChannels;
  const bool strided = g.stride[0] > 1 && g.stride[0] == g.stride[1] && g.dilation == Shape{1, 1} &&
                       std::min(g.kernel[0], g.kernel[1]) >= g.stride[0];
  const bool pays = target.tuned && target.device.is_gpu() && !operands.wants_input_gradient;
  return thin && strided && pays ? Input::space_to_depth : Input::as_is;
}

Tensor ConvOp::arrange_input(Program& program, const Operands& operands) {
  const Geometry& g = geometry_;
  const Tensor& x = operands.inputs[0];
  const Tensor& y = operands.outputs[0];
  arrangement_ = arrangement(operands, program.target());
  if (arrangement_ == Input::as_is) return converted(program, x, y.format());
  if (arrangement_ == Input::flattened) {
    const Tensor planar = converted(program, x, program.target().planar());
    return converted(program, planar.reshaped({x.items(), x.count() / x.items()}), y.format());
  }
  const int64_t block = g.stride[0];
  const auto extent = [&](int axis) {
    return y.shape[2 + axis] - 1 + ceil_div(g.kernel[axis], block);
  };
  Tensor deep = program.temporary({x.items(), x.channels() * block * block, extent(0), extent(1)},
                                  y.format());
  program.derive(step_for(SpaceToDepth{x, deep, static_cast<int>(block), static_cast<int>(g.pad[0]),
                                       static_cast<int>(g.pad[1])}));
  return deep;
}

PackedWeights ConvOp::weights_form(const Operands& operands, const Target& target) const {
  const Geometry& g = geometry_;
  const Tensor in = view(input_);
  const Tensor out = view(operands.outputs[0]);
  const Shape& stored = operands.params[0].data.shape;
  const auto form = [&](int64_t filters, int64_t channels, const Shape& kernel,
                        const Packing& packing) {
    Shape shape{filters, channels};
    shape.insert(shape.end(), kernel.begin(), kernel.end());
    return PackedWeights{make_tensor(shape, in.format(), false), packing};
  };
  if (g.kind == Kind::inner_product) {
    const Packing transposed =
        g.transposed ? Packing::transposed(stored, in.channels()) : Packing();
    if (!in.channels_last()) return form(out.channels(), in.channels(), {}, transposed);
    const Shape filters{g.outputs, input_.channels(), input_.positions(), 1};
    return form(out.channels(), in.channels(), {1, 1},
                g.transposed ? transposed : Packing::channels_last(filters, input_.lanes()));
  }
  const bool swapped = g.kind == Kind::deconvolution;
  const int64_t filters = (swapped ? in : out).channels();
  const int64_t channels = g.groups == 1 ? (swapped ? out : in).channels() : stored[1];
  if (!in.channels_last()) return form(filters, channels, g.kernel, {});
  if (const int64_t merged = groups_to_merge(stored, g.groups, target); merged > 1) {
    return form(filters, channels * merged, g.kernel,
                Packing::merged_groups(stored, g.groups, merged));
  }
  const int64_t block = arrangement_ == Input::space_to_depth ? g.stride[0] : 1;
  return form(filters, channels, {ceil_div(g.kernel[0], block), ceil_div(g.kernel[1], block)},
              Packing::channels_last(stored, channels, static_cast<int>(block)));
}

void ConvOp::load_parameters(Lowering& lowering, const Operands& operands) {
  Program& program = lowering.program();
  const std::span<const Parameter> params = operands.params;
  const Tensor out = view(operands.outputs[0]);
  weights_ = weights_form(operands, program.target());
  const Tensor bias = program.temporary({out.channels()}, {out.type});
  if (folded.empty()) {
    weights_.tensor = lowering.working_copy(params[0], weights_);
    if (geometry_.bias) bias_ = lowering.working_copy(params[1], {bias});
    return;
  }
  const auto vector = [&] {
    return program.temporary({geometry_.outputs}, program.target().planar());
  };
  const FoldChannelMap fold{folded.bind(params.subspan(geometry_.bias ? 2 : 1)),
                            geometry_.bias ? params[1].data : Tensor{}, vector(), vector()};
  program.derive(step_for(fold));
  bias_ = program.persistent(bias);
  program.derive(step_for(PackWeights{fold.shift, {}, bias_}));
  program.derive(step_for(PackWeights{params[0].data, weights_.packing,
                                      program.persistent(weights_.tensor), fold.scale}));
}

// `pass` is the layer's: forward, towards its input, or towards its weights.
ConvTask ConvOp::task(ConvPass pass, const Tensor& input, const Tensor& output,
                      const Tensor& weights) const {
  const Geometry& g = geometry_;
  const bool swapped = g.kind == Kind::deconvolution;
  ConvTask task{pass, view(input), weights, view(output), g.groups, g.stride, g.pad, g.dilation};
  if (swapped) std::swap(task.x, task.y);
  task.real_channels = task.x.channels() - (g.kind == Kind::convolution ? input_.padding : 0);
  if (swapped && pass != ConvPass::weights) {
    task.pass = pass == ConvPass::forward ? ConvPass::data : ConvPass::forward;
  }
  if (g.groups > 1) task.groups = task.x.channels() / weights.channels();
  if (g.kind == Kind::inner_product || arrangement_ == Input::space_to_depth) {
    const size_t axes = weights.shape.size() - 2;
    task.stride = task.dilation = Shape(axes, 1);
    task.pad = Shape(axes, 0);
  }
  task.sink.tensor = task.result();
  return task;
}

void ConvOp::forward(Lowering& lowering, Operands& operands) {
  const Tensor& y = operands.outputs[0];
  input_ = arrange_input(lowering.program(), operands);
  load_parameters(lowering, operands);
  ConvTask work = task(ConvPass::forward, input_, y, weights_.tensor);
  work.sink = view(Sink{.tensor = y,
                        .bias = bias_,
                        .addend = adds ? operands.inputs[1] : Tensor{},
                        .relu = relu,
                        .moments = operands.output_moments,
                        .pooled = pooled,
                        .choices = choices});
  add_convolution(lowering.program(), work);
}

bool ConvOp::wants_bias_gradient(const Operands& operands) const {
  return geometry_.bias && operands.params[1].wants_gradient;
}

Sink ConvOp::finishing(Lowering& lowering, const Operands& operands, int /*output*/) {
  Sink sink;
  if (relu) sink.gate = operands.outputs[0];
  if (fusable() && wants_bias_gradient(operands)) {
    sink.sums = make_sums(lowering.program(), 1, geometry_.outputs);
  }
  return sink;
}

void ConvOp::add_input_gradient(Program& program, const Operands& operands, const Sink& dx) const {
  const auto compute = [&](const Sink& to) {
    ConvTask work = task(ConvPass::data, to.tensor, operands.dy(), weights_.tensor);
    work.sink = view(to);
    add_convolution(program, work);
  };
  const bool same_channels =
      fusable() && (geometry_.kind != Kind::inner_product || dx.tensor.positions() == 1);
  if (dx.tensor.format() == input_.format() && dx.tensor.shape == input_.shape &&
      (same_channels || (dx.plain() && dx.tensor.dense()))) {
    return compute(dx);
  }
  Tensor gradient = program.like(input_);
  compute({gradient});
  if (arrangement_ == Input::flattened) {
    gradient = converted(program, gradient, program.target().planar()).reshaped(dx.tensor.shape);
  }
  program.add(Copy{gradient, dx});
}

void ConvOp::backward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  const Tensor& dy = operands.dy();
  if (Gradient* dx = operands.input_gradients[0]) add_input_gradient(program, operands, dx->sink());
  if (adds && operands.input_gradients[1] != nullptr)
    operands.input_gradients[1]->add(dy, operands.output_gradients[0]->sums());

  const OffCriticalPath scope(program);
  if (operands.params[0].wants_gradient) {
    operands.params[0].gradient = weights_form(operands, program.target());
    add_convolution(program,
                    task(ConvPass::weights, input_, dy, operands.params[0].gradient.tensor));
  }
  if (wants_bias_gradient(operands)) {
    operands.params[1].gradient.tensor =
        fusable() ? operands.output_gradients[0]->sums() : channel_sums(program, view(dy));
  }
}

}  // namespace caffeine::ops
