#include "net/graph/custom_op.hpp"

#include "core/require.hpp"

namespace caffeine::graph {
namespace {

using Part = const Blob::Storage& (Blob::*)() const;

void give(const Stream& stream, const std::vector<Tensor>& tensors, const Blobs& blobs, Part part) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i]) continue;
    stream.copy((blobs[i]->*part)().write(stream.device()), tensors[i].data(), tensors[i].bytes());
  }
}

void take(const Stream& stream, const std::vector<Tensor>& tensors, const Blobs& blobs, Part part) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i]) continue;
    if (blobs[i]->shape() != tensors[i].shape) {
      fail(
          "it changed a Blob's shape from {} to {} during a pass; shapes must follow from the "
          "net's inputs",
          to_string(tensors[i].shape), to_string(blobs[i]->shape()));
    }
    stream.copy(tensors[i].mutable_data(), (blobs[i]->*part)().read(stream.device()),
                tensors[i].bytes());
  }
}

}  // namespace

void CustomOp::forward(ops::Lowering& lowering, ops::Operands& operands) {
  const auto run = [inputs = operands.inputs, outputs = operands.outputs, &layer = layer_,
                    &entry = entry_](const Stream& stream) {
    at(entry.location, [&] {
      give(stream, inputs, entry.bottom_blobs, &Blob::data);
      layer.Forward(entry.bottom_blobs, entry.top_blobs);
      take(stream, outputs, entry.top_blobs, &Blob::data);
    });
  };
  lowering.program().add(
      {.name = name(), .access = {operands.inputs, operands.outputs}, .run = run, .on_host = true});
}

void CustomOp::backward(ops::Lowering& lowering, ops::Operands& operands) {
  Program& program = lowering.program();
  std::vector<Tensor> top_diffs;
  for (const ops::Gradient* gradient : operands.output_gradients)
    top_diffs.push_back(gradient->total());
  std::vector<Tensor> bottom_diffs;
  std::vector<bool> propagate_down;
  for (size_t i = 0; i < operands.inputs.size(); ++i) {
    propagate_down.push_back(operands.input_gradients[i] != nullptr);
    bottom_diffs.push_back(propagate_down[i] ? program.like(operands.inputs[i]) : Tensor{});
  }
  const auto run = [=, &layer = layer_, &entry = entry_](const Stream& stream) {
    at(entry.location, [&] {
      give(stream, top_diffs, entry.top_blobs, &Blob::diff);
      layer.Backward(entry.top_blobs, propagate_down, entry.bottom_blobs);
      take(stream, bottom_diffs, entry.bottom_blobs, &Blob::diff);
    });
  };
  program.add({.name = name() + " gradient",
               .access = {top_diffs, bottom_diffs},
               .run = run,
               .on_host = true});
  for (size_t i = 0; i < bottom_diffs.size(); ++i) {
    if (bottom_diffs[i]) operands.input_gradients[i]->add(bottom_diffs[i]);
  }
}

}  // namespace caffeine::graph
