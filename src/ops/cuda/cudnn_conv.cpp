// Convolutions on cuDNN's graph API.
#include "core/require.hpp"
#include "ops/conv/task.hpp"
#include "ops/cuda/cudnn_graph.hpp"

namespace caffeine::ops {
namespace {

using cudnn::Descriptor;

constexpr size_t kMostOptions = 5;

struct PassAttributes {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t x, w, y, geometry, alpha, beta;
};

PassAttributes attributes_of(ConvPass pass) {
#define CAFFEINE_ATTRIBUTES(operation, prefix, x, w, y)                                       \
  PassAttributes {                                                                            \
    CUDNN_BACKEND_OPERATION_CONVOLUTION_##operation##_DESCRIPTOR, prefix##_##x, prefix##_##w, \
        prefix##_##y, prefix##_CONV_DESC, prefix##_ALPHA, prefix##_BETA                       \
  }
  if (pass == ConvPass::forward) {
    return CAFFEINE_ATTRIBUTES(FORWARD, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD, X, W, Y);
  }
  if (pass == ConvPass::data) {
    return CAFFEINE_ATTRIBUTES(BACKWARD_DATA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA, DX, W, DY);
  }
  return CAFFEINE_ATTRIBUTES(BACKWARD_FILTER, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER, X, DW,
                             DY);
#undef CAFFEINE_ATTRIBUTES
}

Descriptor geometry_of(const ConvTask& task) {
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, Shape{2})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, task.pad)
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, task.pad)
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, task.dilation)
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, task.stride)
      .finalize();
}

Descriptor pointwise(cudnnPointwiseMode_t mode, const Descriptor& x, const Descriptor& y) {
  return Descriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
           Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
               .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
               .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
               .finalize())
      .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y);
}

// The convolution, then the addend, the bias and the ReLU: the order of cuDNN's precompiled fusion.
std::optional<cudnn::Graph> graph_of(const ConvTask& task, const Target& target) {
  const Sink& sink = task.sink;
  cudnn::Graph graph(target);
  int operations_left = 1 + (sink.addend ? 1 : 0) + (sink.bias ? 1 : 0) + (sink.relu ? 1 : 0);
  const auto next_result = [&] {
    return --operations_left == 0 ? graph.tensor(sink.tensor)
                                  : graph.intermediate(sink.tensor.shape);
  };
  Descriptor result = next_result();
  const auto operand = [&](const Tensor& tensor) {
    return &tensor == &task.result() ? result : graph.tensor(tensor);
  };
  const PassAttributes names = attributes_of(task.pass);
  Descriptor convolution(names.operation);
  convolution.set(names.x, operand(task.x))
      .set(names.w, operand(task.w))
      .set(names.y, operand(task.y))
      .set(names.geometry, geometry_of(task))
      .set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
      .set(names.beta, CUDNN_TYPE_FLOAT, 0.0F);
  if (!convolution.try_finalize()) return std::nullopt;
  graph.add(convolution);

  Tensor bias = sink.bias;
  bias.pitch = sink.tensor.channels();
  bias.shape = {1, bias.pitch, 1, 1};
  for (const Tensor& added : {sink.addend, bias}) {
    if (!added) continue;
    const Descriptor before = std::exchange(result, next_result());
    graph.add(pointwise(CUDNN_POINTWISE_ADD, before, result)
                  .set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, graph.tensor(added))
                  .finalize());
  }
  if (sink.relu) graph.add(pointwise(CUDNN_POINTWISE_RELU_FWD, result, next_result()).finalize());
  if (!graph.finalize()) return std::nullopt;
  return graph;
}

template <bool kPrecompiled>
std::vector<std::string> options(const ConvTask& task, const Target& target) {
  const Sink& sink = task.sink;
  if (sink.gate || sink.mask || sink.sums || sink.moments) return {};
  // Compiling an engine takes about half a second at every start, and gains only on narrow groups.
  if (!kPrecompiled && (!sink.plain() || task.w.channels() >= kChannelPack)) return {};
  if (!sink.plain() && (task.pass != ConvPass::forward || !sink.bias)) return {};
  if (sink.addend && sink.addend.pitch != sink.tensor.pitch) return {};
  // Its precompiled engines for this round their partial sums to the tensors' type.
  if (kPrecompiled && task.depthwise() && task.pass == ConvPass::weights) return {};
  // cuBLASLt's own job.
  if (task.pointwise() && task.x.positions() == 1) return {};
  const auto graph = graph_of(task, target);
  if (!graph) return {};
  std::vector<std::string> engines = graph->engines(kPrecompiled ? kMostOptions : 2, kPrecompiled);
  // In cuDNN 9.19 this engine is off by 0.3% in float32, and has no numerical note to say so.
  if (task.pass == ConvPass::weights) {
    std::erase_if(engines, [](const std::string& engine) { return engine.starts_with("17 "); });
  }
  return engines;
}

void emit(Program& program, const ConvTask& task, const std::string& option) {
  const auto graph = graph_of(task, program.target());
  if (!graph) fail("cuDNN does not support {}", describe(task));
  const cudnn::Plan plan = graph->plan(option);
  const Tensor workspace = program.workspace(plan.workspace_bytes);
  Access access = task.access();
  access.writes.push_back(workspace);
  program.add(
      {"cudnn", access,
       [=, built = *graph](const Stream& stream) { built.execute(plan, stream, workspace); },
       task.flops()});
}

const bool registered = register_provider(Device::gpu(), {"cudnn", options<true>, emit, 10}) &&
                        register_provider(Device::gpu(), {.name = "cudnn-compiled",
                                                          .options = options<false>,
                                                          .emit = emit,
                                                          .rank = 11,
                                                          .slow_to_build = true});

}  // namespace
}  // namespace caffeine::ops
