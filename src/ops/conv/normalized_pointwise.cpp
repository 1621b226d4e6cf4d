#include "ops/conv/normalized_pointwise.hpp"

#include "ops/conv/choose.hpp"
#include "ops/gemm.hpp"

namespace caffeine::ops {

bool NormalizedPointwiseOp::pays(const Shape& input, int64_t filters, const Target& target) {
  // Covariances lose digits where the mean is far above the spread; only a precision that has lost
  // them already can afford that.
  if (target.precision == Precision::fp32 && !target.fuses_eagerly) return false;
  // In bytes of memory traffic: the small launches, and the two further convolutions.
  constexpr double kLaunches = 100e6;
  constexpr double kOperationsAByte = 200;
  const auto pixels = static_cast<double>(input[0] * input[2] * input[3]);
  const auto channels = static_cast<double>(input[1]);
  const auto size = static_cast<double>(size_of(target.storage()));
  const double spared = (6 * static_cast<double>(filters) - 4 * channels) * pixels * size;
  const double arithmetic = 2 * size * pixels * channels * channels / kOperationsAByte;
  return target.fuses_eagerly || spared > kLaunches + arithmetic;
}

Tensor NormalizedPointwiseOp::products_with_input(Program& program, const Tensor& other) const {
  Tensor products =
      program.temporary({other.lanes(), x_.lanes(), 1, 1}, {DType::f32, Layout::channels_last});
  add_convolution(program, pointwise_task(ConvPass::weights, x_, products, other));
  return products;
}

void NormalizedPointwiseOp::forward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  const Format wide = program.target().planar();
  const Tensor& y = operands.outputs[0];
  x_ = converted(program, operands.inputs[0], y.format());
  const int64_t channels = x_.channels();
  const ChannelMap map = after_.parts.bind(std::span(operands.params).subspan(has_bias_ ? 2 : 1));
  filters_ = {.weights = operands.params[0].data.reshaped({y.channels(), channels}),
              .spread = program.temporary({y.channels(), channels}, wide),
              .means = program.temporary({channels}, wide),
              .gamma = map.gamma};

  const Tensor products = products_with_input(program, x_);
  const Tensor sums = operands.input_sums ? operands.input_sums : channel_sums(program, x_);
  const Tensor covariance = program.temporary({channels, channels}, wide);
  program.add(Covariance{sums, products, x_.pixels(), filters_.means, covariance});
  add_product(program, filters_.weights, false, covariance, filters_.spread);

  folded_ = program.temporary({y.lanes(), x_.lanes(), 1, 1}, y.format());
  saved_ = program.temporary({1, kSavedRows, y.lanes()}, wide);
  const Tensor bias = program.temporary({y.lanes()}, {y.type});
  program.add(FoldStatistics{filters_, has_bias_ ? operands.params[1].data : Tensor{}, map.beta,
                             map.eps, folded_, bias, saved_});
  lowering.defer(
      {saved_, map.mean_sum, map.variance_sum, map.factor, x_.pixels(), after_.parts.fraction});

  if (after_.relu && operands.has_backward) mask_ = make_mask(program, y);
  add_pointwise(program, ConvPass::forward, x_, folded_,
                {.tensor = y,
                 .bias = bias,
                 .addend = operands.inputs.size() > 1 ? operands.inputs[1] : Tensor{},
                 .relu = after_.relu,
                 .signs = mask_});
}

Sink NormalizedPointwiseOp::finishing(Lowering& lowering, const Operands& operands,
                                      int /*output*/) {
  return {.mask = mask_, .sums = make_sums(lowering.program(), 1, operands.outputs[0].channels())};
}

void NormalizedPointwiseOp::add_input_gradient(Program& program, const Operands& operands,
                                               const Tensor& sloped, Sink dx) const {
  const Tensor feedback = program.temporary({x_.channels(), sloped.channels()}, sloped.format());
  add_product(program, filters_.weights, true, sloped, feedback);
  const Tensor packed = program.temporary({x_.lanes(), x_.lanes(), 1, 1}, x_.format());
  const Sink through_x{.tensor = program.like(x_),
                       .bias = program.temporary({x_.lanes()}, {x_.type}),
                       .addend = dx.addend};
  program.add(PackFeedback{feedback, filters_.means, packed, through_x.bias});
  add_pointwise(program, ConvPass::forward, x_, packed, through_x);
  dx.addend = through_x.tensor;
  add_pointwise(program, ConvPass::data, operands.dy(), folded_, dx);
}

void NormalizedPointwiseOp::backward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  const Tensor& dy_sums = operands.output_gradients[0]->sums();
  const UnfoldGradients unfold{
      filters_,
      saved_,
      products_with_input(program, operands.dy()),
      dy_sums,
      x_.pixels(),
      program.like(filters_.weights),
      program.like(dy_sums),
      program.temporary({dy_sums.count(), x_.channels() + UnfoldGradients::kExtraColumns},
                        dy_sums.format())};
  program.add(unfold);
  if (Gradient* dx = operands.input_gradients[0]) {
    write_as(program, x_.format(), dx->sink(),
             [&](const Sink& to) { add_input_gradient(program, operands, unfold.sloped, to); });
  }
  if (operands.inputs.size() > 1 && operands.input_gradients[1] != nullptr) {
    operands.input_gradients[1]->add(operands.dy(), dy_sums);
  }

  std::vector<Parameter>& params = operands.params;
  params[0].gradient = {unfold.weights_gradient};
  if (has_bias_)
    params[1].gradient = {program.zeroed(dy_sums.shape, DType::f32)};  // the mean takes it away
  if (after_.parts.gamma)
    params.end()[after_.parts.beta ? -2 : -1].gradient = {unfold.gamma_gradient};
  if (after_.parts.beta) params.back().gradient = {dy_sums};
}

}  // namespace caffeine::ops
