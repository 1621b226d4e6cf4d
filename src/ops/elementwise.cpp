#include "ops/elementwise.hpp"

#include "ops/kernels/activation.hpp"
#include "ops/kernels/combine.hpp"
#include "ops/kernels/copy.hpp"
#include "ops/normalize.hpp"

namespace caffeine::ops {

bool ActivationOp::is_relu() const {
  const auto* relu = std::get_if<Relu>(&function);
  return relu != nullptr && relu->slope == 0;
}

std::string ActivationOp::name() const {
  return std::visit([](const auto& chosen) { return chosen.name; }, function);
}

void ActivationOp::forward(Lowering& lowering, Operands& operands) {
  lowering.program().add(Activate{function, operands.inputs[0], operands.outputs[0]});
}

void ActivationOp::backward(Lowering& lowering, Operands& operands) {
  if (operands.input_gradients[0] == nullptr) return;
  // A plain ReLU's output has the sign of its input, and the next layer usually keeps it anyway.
  const bool from_output = is_relu() || std::visit([](auto f) { return f.from_output; }, function);
  lowering.program().add(ActivateBackward{function,
                                          (from_output ? operands.outputs : operands.inputs)[0],
                                          operands.dy(), operands.input_gradients[0]->sink()});
}

void PreluOp::forward(Lowering& lowering, Operands& operands) {
  lowering.program().add(Prelu{operands.inputs[0], operands.params[0].data,
                               adds ? operands.inputs[1] : Tensor{}, operands.outputs[0]});
}

void PreluOp::backward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  const Tensor& x = operands.inputs[0];
  Parameter& slopes = operands.params[0];
  Gradient* dx = operands.input_gradients[0];
  const Tensor sums = slopes.wants_gradient ? make_sums(program, 1, x.channels()) : Tensor{};
  program.add(PreluBackward{x, slopes.data, operands.dy(),
                            dx != nullptr ? dx->sink() : Sink{program.like(x)}, sums});
  if (adds && operands.input_gradients[1] != nullptr)
    operands.input_gradients[1]->add(operands.dy());
  if (!sums) return;
  const Tensor each = sums_row(sums, 0, x.channels());
  slopes.gradient.tensor = slopes.data.count() == 1 ? sum_of_all(program, each) : each;
}

void DropoutOp::forward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  program.add(Drop{
      operands.inputs[0], {operands.outputs[0]}, lowering.random(), program.cursor.layer, ratio_});
}

void DropoutOp::backward(Lowering& lowering, Operands& operands) {
  if (operands.input_gradients[0] == nullptr) return;
  Program& program = lowering.program();
  program.add(Drop{operands.dy(), operands.input_gradients[0]->sink(), lowering.random(),
                   program.cursor.layer, ratio_});
}

void IdentityOp::forward(Lowering& lowering, Operands& operands) {
  for (const Tensor& output : operands.outputs)
    lowering.program().add(Copy{operands.inputs[0], {output}});
}

void IdentityOp::backward(Lowering& lowering, Operands& operands) {
  if (operands.input_gradients[0] == nullptr) return;
  Gradient sum(lowering.program(), operands.outputs[0], static_cast<int>(operands.outputs.size()));
  for (const Gradient* dy : operands.output_gradients) sum.add(dy->total());
  operands.input_gradients[0]->add(sum.total());
}

void EltwiseOp::forward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  const Combine::Kind kind = kind_ == Kind::sum       ? Combine::Kind::weighted_sum
                             : kind_ == Kind::product ? Combine::Kind::product
                                                      : Combine::Kind::maximum;
  const std::vector<Tensor>& inputs = operands.inputs;
  partials_ = {inputs[0]};
  for (size_t i = 1; i < inputs.size(); ++i) {
    partials_.push_back(i + 1 == inputs.size() ? operands.outputs[0] : program.like(inputs[0]));
    program.add(Combine{kind,
                        partials_[i - 1],
                        inputs[i],
                        {partials_[i]},
                        {},
                        i == 1 ? weights_[0] : 1,
                        weights_[i]});
  }
}

void EltwiseOp::backward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  const std::vector<Tensor>& inputs = operands.inputs;
  const std::vector<Gradient*>& wanted = operands.input_gradients;
  if (kind_ == Kind::sum) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (wanted[i] == nullptr) continue;
      weights_[i] == 1 ? wanted[i]->add(operands.dy())
                       : program.add(Copy{operands.dy(), wanted[i]->sink(), weights_[i]});
    }
    return;
  }
  // Undoes the chain of pairs. A product never divides, so zeros are safe.
  Tensor dy = operands.dy();
  const auto share = [&](const Tensor& own, const Tensor& other, bool wins_ties, const Sink& to) {
    const auto maximum =
        wins_ties ? Combine::Kind::third_if_not_less : Combine::Kind::third_if_greater;
    program.add(kind_ == Kind::product ? Combine{Combine::Kind::product, other, dy, to}
                                       : Combine{maximum, own, other, to, dy});
  };
  for (size_t i = inputs.size() - 1; i > 0; --i) {
    // As in Caffe, the second input wins a tie with the first, and later ones lose theirs.
    if (wanted[i] != nullptr) share(inputs[i], partials_[i - 1], i == 1, wanted[i]->sink());
    if (i == 1 && wanted[0] == nullptr) return;
    const Sink earlier = i == 1 ? wanted[0]->sink() : Sink{program.like(dy)};
    share(partials_[i - 1], inputs[i], i != 1, earlier);
    dy = earlier.tensor;
  }
}

void ConcatOp::forward(Lowering& lowering, Operands& operands) {
  const Tensor whole = operands.outputs[0].around(axis_, axis_ + 1);
  const int64_t pack = whole.channels_last() ? kChannelPack : 1;
  int64_t first = 0;
  for (size_t i = 0; i < operands.inputs.size(); ++i) {
    const Tensor part = operands.inputs[i].around(axis_, axis_ + 1);
    // The copy fills whole packs: it keeps what is before the part and zeroes what is after.
    const int64_t kept = first % pack;
    Tensor place = whole.slice(first - kept, kept + part.channels());
    place.padding = round_up(place.channels(), pack) - place.channels();
    const Copy copy{.from = part, .to = {place}, .first_channel = static_cast<int>(kept)};
    if (copy.stores()) lowering.program().add(copy);
    if (operands
            .output_moments) {  // in a dense net, this spares each layer a pass over all before it
      const Tensor moments = moments_of(lowering.program(), operands, i);
      lowering.program().add(
          Copy{sums_rows(moments).slice(0, part.channels()),
               {sums_rows(operands.output_moments).slice(first, part.channels())}});
    }
    first += part.channels();
  }
}

Sink ConcatOp::finishing(Lowering& lowering, const Operands& operands, int /*output*/) {
  if (!gates_inputs) return {};
  const Tensor& y = operands.outputs[0];
  return {.gate = y, .sums = make_sums(lowering.program(), 1, y.channels())};
}

void ConcatOp::backward(Lowering& lowering, Operands& operands) {
  const Tensor whole = operands.dy().around(axis_, axis_ + 1);
  int64_t first = 0;
  for (size_t i = 0; i < operands.inputs.size(); ++i) {
    const int64_t size = operands.inputs[i].shape[axis_];
    const Tensor part = whole.slice(first, size);
    Gradient* dx = operands.input_gradients[i];
    if (dx != nullptr && gates_inputs) {
      Tensor sums = operands.output_gradients[0]->sums();
      sums.offset += first;
      sums.shape = {size};
      dx->set_finished(part, sums);
    } else if (dx != nullptr && axis_ == 1) {
      dx->add(part);
    } else if (dx != nullptr) {
      write_plainly(lowering.program(), dx->sink(), [&](const Tensor& to) {
        lowering.program().add(Copy{part, {to.around(axis_, axis_ + 1)}});
      });
    }
    first += size;
  }
}

}  // namespace caffeine::ops
