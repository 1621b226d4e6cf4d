#include "ops/normalize.hpp"

#include <fmt/format.h>

#include "ops/kernels/copy.hpp"

namespace caffeine::ops {

bool MapParts::absorb(const MapParts& next) {
  if (empty()) {
    *this = next;
    return true;
  }
  if (next.statistics != Statistics::none || beta || (gamma && next.gamma)) return false;
  gamma = gamma || next.gamma;
  beta = next.beta;
  return true;
}

ChannelMap MapParts::bind(std::span<const Parameter> params) const {
  ChannelMap map{.eps = eps};
  auto next = params.begin();
  if (statistics != Statistics::none) {
    for (Tensor* blob : {&map.mean_sum, &map.variance_sum, &map.factor}) *blob = (next++)->data;
  }
  if (gamma) map.gamma = (next++)->data;
  if (beta) map.beta = next->data;
  return map;
}

std::string MapParts::name() const {
  std::vector<const char*> words;
  if (statistics == Statistics::batch) words.push_back("batch norm");
  if (statistics == Statistics::stored) words.push_back("frozen norm");
  if (gamma) words.push_back("scale");
  if (beta) words.push_back("shift");
  return fmt::format("{}", fmt::join(words, " + "));
}

Tensor moments_of(Program& program, const Operands& operands, size_t input) {
  if (input < operands.input_moments.size() && operands.input_moments[input])
    return operands.input_moments[input];
  Tensor moments = make_sums(program, 3, operands.inputs[input].channels());
  program.add(Moments{operands.inputs[input], moments});
  return moments;
}

std::string NormalizeOp::name() const {
  std::string text = parts.name();
  const auto append = [&](const char* word) {
    text += (text.empty() ? "" : " + ") + std::string(word);
  };
  if (second == Second::gamma) append("scale by input");
  if (second == Second::beta) append("shift by input");
  if (second == Second::addend) append("add");
  if (relu) append("ReLU");
  return text;
}

void NormalizeOp::forward(Lowering& lowering, Operands& operands) {
  lowering.program().add(prepare_forward(lowering, operands));
}

Normalize NormalizeOp::prepare_forward(Lowering& lowering, Operands& operands,
                                       const Tensor& picked) {
  Program& program = lowering.program();
  const Tensor x = view(operands.inputs[0]);
  map_ = parts.bind(operands.params);
  if (second == Second::gamma) map_.gamma = operands.inputs[1];
  if (second == Second::beta) map_.beta = operands.inputs[1];
  const bool batch = parts.statistics == MapParts::Statistics::batch;
  if (batch || (operands.has_backward && (map_.factor || map_.gamma))) {
    saved_ =
        program.temporary({1, kSavedRows, sums_pitch(x.channels())}, program.target().planar());
  }
  if (batch) {
    lowering.defer({saved_, std::exchange(map_.mean_sum, {}), std::exchange(map_.variance_sum, {}),
                    std::exchange(map_.factor, {}), x.pixels(), parts.fraction});
    map_.moments = moments_of(program, operands, 0);
  }
  picked_ = picked;
  const Tensor& source = picked ? picked : x;
  if (relu && operands.has_backward) mask_ = make_mask(program, source);
  const Tensor addend = second == Second::addend ? operands.inputs[1] : Tensor{};
  return {
      source,    map_, addend, relu, view(operands.outputs[0]), mask_, saved_, operands.output_sums,
      x.pixels()};
}

bool NormalizeOp::wants_gamma_gradient(const Operands& operands) const {
  if (second == Second::gamma) return operands.input_gradients[1] != nullptr;
  return parts.gamma && operands.params.end()[parts.beta ? -2 : -1].wants_gradient;
}

bool NormalizeOp::wants_beta_gradient(const Operands& operands) const {
  if (second == Second::beta) return operands.input_gradients[1] != nullptr;
  return parts.beta && operands.params.back().wants_gradient;
}

Sink NormalizeOp::reductions(Program& program, const Operands& operands) {
  const Tensor x = view(operands.inputs[0]);
  Sink sink{.mask = mask_, .mask_is_optional = saved_ && second != Second::addend && !picked_};
  if (wants_gamma_gradient(operands) || (map_.moments && operands.input_gradients[0] != nullptr)) {
    sink.partner = picked_ ? picked_ : x;
    sink.center = sums_row(saved_, kSavedMean, sums_pitch(x.channels()));
  }
  if (sink.partner || wants_beta_gradient(operands)) {
    sums_ = sink.sums = make_sums(program, sink.partner ? 2 : 1, x.channels());
  }
  return sink;
}

Sink NormalizeOp::finishing(Lowering& lowering, const Operands& operands, int /*output*/) {
  return per_channel() ? reductions(lowering.program(), operands) : Sink{};
}

void NormalizeOp::backward(Lowering& lowering, Operands& operands) {
  backward_with(lowering, operands,
                [&](const NormalizeBackward& kernel) { lowering.program().add(kernel); });
}

void NormalizeOp::backward_with(Lowering& lowering, Operands& operands,
                                const std::function<void(const NormalizeBackward&)>& add) {
  Program& program = lowering.program();
  const Tensor x = view(operands.inputs[0]);
  const Tensor dy = view(operands.dy());
  if (!per_channel()) Gradient(program, x, 1, reductions(program, operands)).add(dy);

  Tensor dy_sums = operands.output_gradients[0]->sums();
  if (!per_channel() && sums_) dy_sums = sums_row(sums_, 0, x.channels());

  NormalizeBackward kernel{.dy = dy, .saved = saved_, .gamma = map_.gamma, .sums = sums_};
  if (second != Second::addend) kernel.mask = mask_;
  if (wants_gamma_gradient(operands)) {
    kernel.gamma_gradient =
        program.temporary({sums_pitch(x.channels())}, program.target().planar());
  }
  const auto run = [&](const Sink& dx) {
    kernel.dx = dx;
    if (map_.moments && dx) kernel.x = x;
    add(kernel);
  };
  Gradient* dx = operands.input_gradients[0];
  if (dx == nullptr) {
    if (kernel.gamma_gradient) run({});
  } else if (!saved_) {
    dx->add(operands.dy());
  } else if (per_channel()) {
    run(dx->sink());
  } else {
    write_plainly(program, dx->sink(), [&](const Tensor& to) { run({view(to)}); });
  }

  const Tensor beta_gradient = wants_beta_gradient(operands) ? dy_sums : Tensor{};
  Tensor gamma_gradient = kernel.gamma_gradient;
  gamma_gradient.shape = {x.channels()};
  if (parts.gamma) operands.params.end()[parts.beta ? -2 : -1].gradient.tensor = gamma_gradient;
  if (parts.beta) operands.params.back().gradient.tensor = beta_gradient;
  if (second == Second::none || operands.input_gradients[1] == nullptr) return;
  if (second == Second::addend) return operands.input_gradients[1]->add(dy, dy_sums);
  const Tensor& vector = second == Second::gamma ? gamma_gradient : beta_gradient;
  operands.input_gradients[1]->add(vector.reshaped(operands.inputs[1].shape));
}

}  // namespace caffeine::ops
