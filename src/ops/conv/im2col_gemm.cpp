#include "ops/conv/im2col_gemm.hpp"

#include "ops/gemm.hpp"
#include "ops/gradient.hpp"
#include "ops/kernels/copy.hpp"
#include "ops/kernels/im2col.hpp"
#include "ops/kernels/weights.hpp"

namespace caffeine::ops {
namespace {

Tensor item_of(Tensor tensor, int64_t item) {
  tensor.offset += item * tensor.channels() * tensor.positions();
  tensor.shape[0] = 1;
  return tensor;
}

// With one position, the whole batch is one product.
void multiply_batch(const Stream& stream, const ConvTask& task, Gemm gemm) {
  const int64_t items = task.x.items();
  const int64_t inputs = task.x.channels();
  const int64_t outputs = task.y.channels();
  if (task.pass == ConvPass::forward) {
    gemm.set(items, outputs, inputs, task.x.data(), false, task.w.data(), true);
  } else if (task.pass == ConvPass::data) {
    gemm.set(items, inputs, outputs, task.y.data(), false, task.w.data(), false);
  } else {
    gemm.set(outputs, inputs, items, task.y.data(), true, task.x.data(), false);
  }
  gemm.c = task.result().mutable_data();
  launch_on(stream, gemm);
}

// Otherwise each item's patches make a matrix, unless the item is that matrix already.
void multiply_items(const Stream& stream, const ConvTask& task, const Tensor& matrix, Gemm gemm) {
  const int64_t filters = task.y.channels() / task.groups;
  const int64_t depth = task.w.channels() * task.w.positions();
  const int64_t places = task.y.positions();
  const Shape kernel(task.w.shape.begin() + 2, task.w.shape.end());
  gemm.batch = task.groups;
  for (int64_t item = 0; item < task.x.items(); ++item) {
    const Tensor x = item_of(task.x, item);
    const Tensor y = item_of(task.y, item);
    const Patches patches{x, matrix ? matrix : x, kernel, task.stride, task.pad, task.dilation};
    if (matrix && task.pass != ConvPass::data) launch_on(stream, Im2col{patches});
    if (task.pass == ConvPass::forward) {
      gemm.set(filters, places, depth, task.w.data(), false, patches.matrix.data(), false);
      gemm.c = y.mutable_data();
    } else if (task.pass == ConvPass::data) {
      gemm.set(depth, places, filters, task.w.data(), true, y.data(), false);
      gemm.c = patches.matrix.mutable_data();
    } else {
      gemm.set(filters, depth, places, y.data(), false, patches.matrix.data(), true);
      gemm.c = task.w.mutable_data();
      gemm.accumulate = item > 0;
    }
    launch_on(stream, gemm);
    if (matrix && task.pass == ConvPass::data) launch_on(stream, Col2im{patches});
  }
}

void add_planar(Program& program, const ConvTask& task) {
  const Target& target = program.target();
  Tensor matrix;
  if (!task.pointwise()) {
    Shape shape = task.y.shape;
    shape[0] = 1;
    shape[1] = task.x.channels() * task.w.positions();
    matrix = program.temporary(shape, target.planar());
    matrix.buffer->scratch = true;
  }
  const Tensor workspace = program.workspace(target.device.is_gpu() ? Gemm::kGpuWorkspace : 0);
  Access access = task.access();
  access.writes.insert(access.writes.end(), {matrix, workspace});
  const auto run = [=, precision = target.precision](const Stream& stream) {
    const Gemm gemm{.precision = precision, .workspace = workspace.mutable_data()};
    if (!matrix && task.x.positions() == 1) return multiply_batch(stream, task, gemm);
    multiply_items(stream, task, matrix, gemm);
  };
  program.add({"im2col + GEMM " + describe(task), access, run, task.flops()});
}

}  // namespace

void add_im2col_gemm(Program& program, const ConvTask& task) {
  if (!task.x.channels_last()) return add_planar(program, task);
  const Format format = program.target().planar();
  const Packing packing = Packing::channels_last(task.w.shape, task.w.channels());
  ConvTask planar = task;
  for (Tensor* image : {&planar.x, &planar.y}) {
    if (image != &planar.result()) *image = converted(program, *image, format);
  }
  planar.w = program.temporary(task.w.shape, format);
  planar.set_result(program.temporary(task.result().shape, format));
  if (task.pass != ConvPass::weights)
    program.derive(step_for(UnpackWeights{task.w, packing, planar.w}));
  add_planar(program, planar);
  if (task.pass == ConvPass::weights) return program.add(PackWeights{planar.w, packing, task.w});
  program.add(Copy{planar.result(), task.sink});
}

}  // namespace caffeine::ops
