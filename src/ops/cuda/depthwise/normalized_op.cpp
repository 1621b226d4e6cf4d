#include "ops/cuda/depthwise/normalized_op.hpp"

#include <algorithm>

#include "ops/conv/choose.hpp"
#include "ops/cuda/tiles/partials.hpp"
#include "ops/cuda/tiles/sink_view.hpp"
#include "ops/kernels/copy.hpp"

namespace caffeine::ops {
namespace {

depthwise::Plan likeliest_plan(const ConvTask& task, const Target& target,
                               depthwise::Blocks blocks) {
  const GpuProperties& gpu = gpu_properties(target.device);
  std::vector<depthwise::Plan> plans;
  for (int most = depthwise::kMostStripRows; most >= 1; most /= 2) {
    plans.push_back(depthwise::make_plan(task, gpu, blocks, most));
  }
  return std::ranges::min(plans, {}, depthwise::estimate);
}

}  // namespace

bool NormalizedDepthwiseOp::takes(const ConvOp& convolution, int64_t largest,
                                  const Target& target) {
  const ConvOp::Geometry& g = convolution.geometry();
  return target.device.is_gpu() && !target.deterministic && largest <= tiles::kMostSpan &&
         g.kind == ConvOp::Kind::convolution && convolution.fusable() && g.groups > 1 &&
         g.groups == g.input[1] && g.groups == g.outputs &&
         depthwise::takes_window(g.kernel, g.stride, g.dilation) && !convolution.relu &&
         !convolution.adds && convolution.folded.empty();
}

std::string NormalizedDepthwiseOp::name() const {
  return (before_ ? before_->name() + " + " : "") + "depthwise convolution + " + after_.name();
}

ConvTask NormalizedDepthwiseOp::task(ConvPass pass, const Sink& sink) const {
  const ConvOp::Geometry& g = geometry_;
  ConvTask task{pass,     x_.padded(), weights_,   z_.padded(),  x_.lanes(),
                g.stride, g.pad,       g.dilation, x_.channels()};
  task.sink = sink.viewed([](const Tensor& tensor) { return tensor.padded(); });
  task.set_result(task.sink.tensor);
  return task;
}

void NormalizedDepthwiseOp::convolve(Lowering& lowering, const Operands& operands, const Sink& z) {
  Program& program = lowering.program();
  const ConvTask work = task(ConvPass::forward, z);
  if (!before_) return add_convolution(program, work);

  before_operands_ = {.inputs = {x_},
                      .outputs = {Tensor{}},
                      .params = {operands.params.begin(), operands.params.begin() + first_own_},
                      .has_backward = true,
                      .input_moments = operands.input_moments};
  // Our kernels do the ReLU, and need no mask for it.
  NormalizeOp& before = *before_;
  activation_.relu = std::exchange(before.relu, false);
  const Normalize normalize = before.prepare_forward(lowering, before_operands_);
  before.relu = activation_.relu;
  activation_.map = normalize.map;

  const depthwise::Plan plan = likeliest_plan(work, program.target(), depthwise::kForwardBlocks);
  Access access = work.sink.access(activation_.map.with({work.x, work.w}));
  access.writes.push_back(normalize.saved);
  program.add(Step{"normalize + depthwise convolution", access,
                   [=, input = activation_](const Stream& stream) {
                     depthwise::launch_normalized_forward(stream, work, plan, input,
                                                          normalize.saved);
                   },
                   work.flops()});
}

void NormalizedDepthwiseOp::forward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  const Tensor& y = operands.outputs[0];
  x_ = converted(program, operands.inputs[0], y.format());
  z_ = program.like(y);
  const Shape filters{z_.lanes(), 1, depthwise::kSide, depthwise::kSide};
  weights_ =
      lowering.working_copy(operands.params[first_own_], {make_tensor(filters, y.format(), false)});
  weights_gradient_ = make_tensor(filters, y.format(), false);
  Sink z{.tensor = z_, .moments = make_sums(program, 3, z_.channels())};
  if (geometry_.bias) {
    z.bias = lowering.working_copy(operands.params[first_own_ + 1],
                                   {program.temporary({z_.lanes()}, {y.type})});
  }
  convolve(lowering, operands, z);

  after_operands_ = operands;
  after_operands_.inputs[0] = z_;
  after_operands_.params.assign(operands.params.begin() + first_after(), operands.params.end());
  after_operands_.input_moments = {z.moments};
  after_.forward(lowering, after_operands_);
}

Sink NormalizedDepthwiseOp::finishing(Lowering& lowering, const Operands& operands, int output) {
  after_operands_.input_gradients = operands.input_gradients;
  z_gradient_.emplace(lowering.program(), z_, 1);
  after_operands_.input_gradients[0] = &*z_gradient_;
  return after_.finishing(lowering, after_operands_, output);
}

void NormalizedDepthwiseOp::add_backward_kernel(Program& program, NormalizeBackward output, Sink dx,
                                                bool gated) {
  output.dx = {};
  if (!output.dy.dense()) {
    const Tensor sliced = std::exchange(output.dy, program.like(output.dy));
    program.add(Copy{sliced, {output.dy}});
  }
  dx.gate = dx.mask = {};
  const ConvTask work = task(ConvPass::data, dx);
  const depthwise::Plan plan =
      likeliest_plan(work, program.target(), depthwise::backward_blocks(size_of(x_.type)));
  const depthwise::NormalizedBackward kernel{
      work,
      plan,
      x_,
      activation_,
      gated,
      output,
      tiles::make_partials(program, plan.workers, weights_, 1)};
  program.add(Step{"normalize gradient + depthwise gradients", kernel.access(),
                   [kernel](const Stream& stream) { launch(stream, kernel); }, 2 * work.flops()});
  const OffCriticalPath scope(program);
  tiles::add_up_partials(program, kernel.partials, weights_gradient_);
}

// A gate or a mask in the sink is that of the ReLU which made x, so x itself tells where it is
// open.
void NormalizedDepthwiseOp::backward_to_input(Program& program, const NormalizeBackward& output,
                                              const Sink& dx) {
  if (!dx.addend && !dx.partner)
    return add_backward_kernel(program, output, dx, dx.gate || dx.mask);
  write_plainly(program, dx,
                [&](const Tensor& to) { add_backward_kernel(program, output, {to}, false); });
}

void NormalizedDepthwiseOp::backward_through_before(Lowering& lowering, const Operands& operands,
                                                    const NormalizeBackward& output) {
  Program& program = lowering.program();
  before_operands_.input_gradients = {operands.input_gradients[0]};
  Gradient activation(program, x_, 1, before_->finishing(lowering, before_operands_, 0));
  add_backward_kernel(program, output, activation.sink(), activation_.relu);
  before_operands_.output_gradients = {&activation};
  before_->backward_with(lowering, before_operands_, [&](NormalizeBackward kernel) {
    if (!kernel.dx) return program.add(kernel);
    write_as(program, x_.format(), Sink(kernel.dx), [&](const Sink& to) {
      kernel.dx = to;
      program.add(kernel);
    });
  });
}

void NormalizedDepthwiseOp::backward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  after_operands_.output_gradients = operands.output_gradients;
  after_.backward_with(lowering, after_operands_, [&](const NormalizeBackward& output) {
    if (before_) return backward_through_before(lowering, operands, output);
    write_as(program, x_.format(), operands.input_gradients[0]->sink(),
             [&](const Sink& to) { backward_to_input(program, output, to); });
  });

  std::vector<Parameter>& params = operands.params;
  std::ranges::copy(before_operands_.params, params.begin());
  params[first_own_].gradient = {weights_gradient_};
  // The mean takes a bias away.
  if (geometry_.bias)
    params[first_own_ + 1].gradient = {program.zeroed({z_.channels()}, DType::f32)};
  std::ranges::copy(after_operands_.params, params.begin() + first_after());
}

}  // namespace caffeine::ops
