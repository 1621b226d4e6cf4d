#include "ops/classify.hpp"

#include "core/require.hpp"

namespace caffeine::ops {
namespace {

void add_softmax_backward(Program& program, int axis, const Tensor& y, const Tensor& dy,
                          const Sink& dx) {
  const auto view = [&](const Tensor& tensor) { return tensor.around(axis, axis + 1); };
  write_plainly(program, dx, [&](const Tensor& to) {
    program.add(SoftmaxBackward{view(y), view(dy), view(to)});
  });
}

}  // namespace

void SoftmaxOp::forward(Lowering& lowering, Operands& operands) {
  lowering.program().add(Softmax{operands.inputs[0].around(axis_, axis_ + 1),
                                 operands.outputs[0].around(axis_, axis_ + 1)});
}

void SoftmaxOp::backward(Lowering& lowering, Operands& operands) {
  if (operands.input_gradients[0] == nullptr) return;
  add_softmax_backward(lowering.program(), axis_, operands.outputs[0], operands.dy(),
                       operands.input_gradients[0]->sink());
}

std::string ScoreOp::name() const {
  if (rule_.kind == Kind::accuracy) return "accuracy";
  return rule_.kind == Kind::softmax_loss ? "softmax loss" : "sigmoid loss";
}

Op::Style ScoreOp::style() const {
  return rule_.axis == 1 && !rule_.second_output ? Style::reduces : Style::planar;
}

// A class label is a step function of whatever made it. A sigmoid target is not, so backward()
// refuses to pass over it in silence.
bool ScoreOp::differentiable(int input) const {
  return rule_.kind == Kind::sigmoid_loss || (rule_.kind == Kind::softmax_loss && input == 0);
}

void ScoreOp::forward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  const Tensor x = view(operands.inputs[0]);
  const Tensor& labels = operands.inputs[1];
  const Format planar = program.target().planar();
  scoring_ = {.x = x,
              .labels = rule_.kind == Kind::sigmoid_loss ? labels.reshaped(x.shape) : labels,
              .ignore_label = rule_.ignore_label,
              .totals = make_sums(program, 2, kTotalsChannels),
              .divisor = rule_.divisor,
              .status = lowering.status(),
              .layer = program.cursor.layer};
  if (rule_.kind == Kind::sigmoid_loss) {
    program.add(SigmoidLoss{scoring_});
  } else if (rule_.kind == Kind::softmax_loss) {
    saved_ = program.temporary({x.pixels(), 2}, planar);
    program.add(SoftmaxLoss{scoring_, saved_});
    if (rule_.second_output) program.add(Softmax{x, view(operands.outputs[1])});
  } else if (rule_.second_output) {
    const Tensor class_totals = make_sums(program, 2, x.channels());
    program.add(
        CountHits{scoring_, rule_.top_k, program.temporary({x.pixels()}, planar), class_totals});
    program.add(Average{class_totals, 0, operands.outputs[1]});
  } else {
    program.add(CountHits{scoring_, rule_.top_k});
  }
  program.add(Average{scoring_.totals, rule_.divisor, operands.outputs[0]});
}

void ScoreOp::backward(Lowering& lowering, Operands& operands) {
  require(operands.input_gradients[1] == nullptr,
          "its targets depend on parameters, but get no gradient; if that is meant, add "
          "\"propagate_down: true propagate_down: false\" to the layer");
  if (operands.input_gradients[0] == nullptr) return;
  Program& program = lowering.program();
  Sink dx = operands.input_gradients[0]->sink();
  if (rule_.second_output) {
    const Sink through_probabilities{.tensor = program.like(dx.tensor), .addend = dx.addend};
    add_softmax_backward(program, rule_.axis, operands.outputs[1], operands.dy(1),
                         through_probabilities);
    dx.addend = through_probabilities.tensor;
  }
  LossBackward kernel{rule_.kind == Kind::softmax_loss, scoring_, saved_, operands.dy()};
  if (rule_.divisor > 0) kernel.scoring.totals = {};
  if (scoring_.x.channels() <= LossBackward::kFewClasses) kernel.saved = {};
  const auto run = [&](const Sink& to) {
    kernel.dx = to;
    program.add(kernel);
  };
  if (rule_.axis == 1) return run(dx);
  write_plainly(program, dx, [&](const Tensor& to) { run({view(to)}); });
}

}  // namespace caffeine::ops
