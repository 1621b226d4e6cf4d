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
  if (rule_.kind == Kind::label_loss) return "label loss";
  return rule_.kind == Kind::softmax_loss ? "softmax loss" : "sigmoid loss";
}

Op::Style ScoreOp::style() const {
  const bool packs = rule_.axis == 1 && !rule_.second_output && rule_.kind != Kind::label_loss;
  return packs ? Style::reduces : Style::planar;
}

// A class label is a step function of whatever made it. A sigmoid target or an infogain matrix is
// not, so backward() refuses to pass over it in silence.
bool ScoreOp::differentiable(int input) const {
  return rule_.kind == Kind::sigmoid_loss || (rule_.kind != Kind::accuracy && input != 1);
}

LabelLossRule ScoreOp::label_loss(Program& program, const Operands& operands) const {
  LabelLossRule loss{rule_.label_loss, scoring_};
  if (operands.inputs.size() > 2) loss.matrix = operands.inputs[2];
  if (rule_.matrix != nullptr) loss.matrix = program.data_of(*rule_.matrix);
  return loss;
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
              .layer = program.cursor.layer,
              .smoothing = rule_.smoothing};
  if (rule_.kind == Kind::sigmoid_loss) {
    program.add(SigmoidLoss{scoring_});
  } else if (rule_.kind == Kind::softmax_loss) {
    saved_ = program.temporary({x.pixels(), 2}, planar);
    program.add(SoftmaxLoss{scoring_, saved_});
  } else if (rule_.kind == Kind::label_loss) {
    program.add(LabelLoss{label_loss(program, operands)});
  } else if (rule_.second_output) {
    const Tensor class_totals = make_sums(program, 2, x.channels());
    program.add(
        CountHits{scoring_, rule_.top_k, program.temporary({x.pixels()}, planar), class_totals});
    program.add(Average{class_totals, 0, operands.outputs[1]});
  } else {
    program.add(CountHits{scoring_, rule_.top_k});
  }
  if (rule_.second_output && rule_.kind != Kind::accuracy)
    program.add(Softmax{x, view(operands.outputs[1])});
  program.add(Average{scoring_.totals, rule_.divisor, operands.outputs[0]});
}

void ScoreOp::backward(Lowering& lowering, Operands& operands) {
  require(operands.input_gradients[1] == nullptr,
          "its targets depend on parameters, but get no gradient; if that is meant, add "
          "\"propagate_down: true propagate_down: false\" to the layer");
  require(operands.inputs.size() < 3 || operands.input_gradients[2] == nullptr,
          "its matrix depends on parameters, but gets no gradient; if that is meant, add "
          "\"propagate_down: [true, false, false]\" to the layer");
  if (operands.input_gradients[0] == nullptr) return;
  Program& program = lowering.program();
  Sink dx = operands.input_gradients[0]->sink();
  if (rule_.second_output) {
    const Sink through_probabilities{.tensor = program.like(dx.tensor), .addend = dx.addend};
    add_softmax_backward(program, rule_.axis, operands.outputs[1], operands.dy(1),
                         through_probabilities);
    dx.addend = through_probabilities.tensor;
  }
  if (rule_.kind == Kind::label_loss) {
    return write_plainly(program, dx, [&](const Tensor& to) {
      program.add(LabelLossBackward{label_loss(program, operands), operands.dy(), view(to)});
    });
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

void ArgMaxOp::forward(Lowering& lowering, Operands& operands) {
  const Tensor x = operands.inputs[0].around(first_axis_, end_axis_);
  const Tensor& output = operands.outputs[0];
  const Tensor y = output.reshaped({x.items(), output.count() / x.pixels(), x.positions()});
  TopScores kernel{x};
  if (result_ == Result::both) {
    const int64_t half = y.channels() / 2;
    kernel = {x, y.slice(0, half), y.slice(half, half)};
  } else {
    (result_ == Result::indices ? kernel.indices : kernel.values) = y;
  }
  lowering.program().add(kernel);
}

}  // namespace caffeine::ops
