#include "ops/patches.hpp"

namespace caffeine::ops {

// The whole batch counts as the channels of one item.
Patches PatchesOp::between(const Tensor& image, const Tensor& matrix) const {
  const auto one_item = [&](const Tensor& tensor) {
    Shape shape(tensor.shape.begin() + axis_ + 1, tensor.shape.end());
    shape.insert(shape.begin(), {1, tensor.count() / element_count(shape)});
    return tensor.reshaped(shape);
  };
  Patches patches = window_;
  patches.image = one_item(image);
  patches.matrix = one_item(matrix);
  return patches;
}

void PatchesOp::forward(Lowering& lowering, Operands& operands) {
  const Im2col kernel{between(operands.inputs[0], operands.outputs[0])};
  lowering.program().add(Step{"im2col",
                              {{kernel.image}, {kernel.matrix}},
                              [kernel](const Stream& stream) { launch_on(stream, kernel); }});
}

void PatchesOp::backward(Lowering& lowering, Operands& operands) {
  if (operands.input_gradients[0] == nullptr) return;
  Program& program = lowering.program();
  write_plainly(program, operands.input_gradients[0]->sink(), [&](const Tensor& to) {
    const Col2im kernel{between(to, operands.dy())};
    program.add(Step{"col2im", {{kernel.matrix}, {kernel.image}}, [kernel](const Stream& stream) {
                       launch_on(stream, kernel);
                     }});
  });
}

}  // namespace caffeine::ops
