// Convolutions and inner products on oneDNN.
#include <optional>

#include "core/require.hpp"
#include "ops/conv/task.hpp"
#include "ops/cpu/onednn_version.hpp"

namespace caffeine::ops {
namespace {

using onednn::Desc;
using onednn::Dims;
using Tag = dnnl::memory::format_tag;

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

// A tensor as oneDNN should see it.
struct Operand {
  Tensor tensor;
  Desc desc;
};

dnnl::memory::data_type type_of(const Tensor& tensor) {
  return tensor.type == DType::bf16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
}

Step step_of(const char* name, const dnnl::primitive& primitive,
             const std::vector<std::pair<int, Operand>>& operands) {
  Step step{
      name, {}, [=](const Stream& /*stream*/) {
        std::unordered_map<int, dnnl::memory> arguments;
        for (const auto& [role, operand] : operands) {
          arguments[role] = {operand.desc, engine(), const_cast<void*>(operand.tensor.data())};
        }
        try {
          dnnl::stream stream(engine());
          primitive.execute(stream, arguments);
          stream.wait();
        } catch (const dnnl::error& error) {
          fail("oneDNN {}", error.what());
        }
      }};
  // The last operand is the result.
  for (const auto& [role, operand] : operands) step.access.reads.push_back(operand.tensor);
  step.access.writes = {step.access.reads.back()};
  step.access.reads.pop_back();
  return step;
}

Step reorder(const Operand& from, const Operand& to) {
  const dnnl::reorder primitive(
      dnnl::reorder::primitive_desc(engine(), from.desc, engine(), to.desc));
  return step_of("onednn reorder", primitive, {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
}

Operand like(const Program& program, const Desc& desc) {
  return {program.temporary({static_cast<int64_t>(desc.get_size())}, {DType::u8}), desc};
}

Operand reordered(Program& program, const Operand& from, const Desc& desc) {
  if (from.desc == desc) return from;
  Operand to = like(program, desc);
  program.derive(reorder(from, to));
  return to;
}

// The first `channels` channels of a channels-last tensor.
Operand image(const Tensor& tensor, int64_t channels) {
  const Shape& shape = tensor.shape;
  const Dims sizes{shape[0], channels, shape[2], shape[3]};
  if (channels == tensor.pitch) return {tensor, {sizes, type_of(tensor), Tag::nhwc}};
  const Dims strides{tensor.positions() * tensor.pitch, 1, shape[3] * tensor.pitch, tensor.pitch};
  return {tensor, {sizes, type_of(tensor), strides}};
}

Operand matrix(const Tensor& tensor, bool transposed) {
  Dims sizes{tensor.pixels(), tensor.channels()};
  if (transposed) std::swap(sizes[0], sizes[1]);
  return {tensor, {sizes, type_of(tensor), transposed ? Tag::ba : Tag::ab}};
}

// A primitive, and its operands as they lie and as it wants them. The last is the result.
struct Call {
  dnnl::primitive_desc description;
  struct Argument {
    int role;
    Operand given;
    Desc wanted;
  };
  std::vector<Argument> arguments;
};

// Inner products read their weights where they lie, since reordering would cost more than the
// product.
Call matmul_call(const ConvTask& task) {
  const bool weights = task.pass == ConvPass::weights;
  const Operand a = matrix(task.pass == ConvPass::forward ? task.x : task.y, weights);
  const Operand b = matrix(weights ? task.x : task.w, task.pass == ConvPass::forward);
  const Operand c = matrix(task.result(), false);
  return {onednn::matmul(engine(), a.desc, b.desc, c.desc),
          {{DNNL_ARG_SRC, a, a.desc}, {DNNL_ARG_WEIGHTS, b, b.desc}, {DNNL_ARG_DST, c, c.desc}}};
}

Call convolution_call(const ConvTask& task) {
  // Thin first layers have kernels of their own, which need the padding gone.
  const bool thin = task.real_channels <= 4 && task.groups == 1 && task.pass != ConvPass::data;
  const int64_t channels = thin ? task.real_channels : task.x.channels();
  const Operand x = image(task.x, channels);
  const Operand y = image(task.y, task.y.channels());
  Operand w = image(task.w, channels / task.groups);
  Dims filters{task.w.shape[0], channels / task.groups, task.w.shape[2], task.w.shape[3]};
  if (task.groups > 1) {
    filters[0] /= task.groups;
    filters.insert(filters.begin(), task.groups);
    w.desc = {filters, type_of(task.w), Tag::gohwi};
  }
  const Sink& sink = task.sink;
  const onednn::Convolution c{
      .x = {{task.x.shape[0], channels, task.x.shape[2], task.x.shape[3]},
            type_of(task.x),
            Tag::nhwc},
      .w = {filters, type_of(task.w), Tag::any},
      .bias = sink.bias ? Desc({task.y.channels()}, type_of(sink.bias), Tag::a) : Desc(),
      .y = y.desc,
      .stride = {task.stride[0], task.stride[1]},
      .dilation = {task.dilation[0] - 1, task.dilation[1] - 1},  // oneDNN counts the gaps
      .pad = {task.pad[0], task.pad[1]}};
  if (task.pass == ConvPass::data) {
    const auto found = onednn::backward_data(engine(), c);
    return {found,
            {{DNNL_ARG_DIFF_DST, y, c.y},
             {DNNL_ARG_WEIGHTS, w, found.weights_desc()},
             {DNNL_ARG_DIFF_SRC, x, c.x}}};
  }
  if (task.pass == ConvPass::weights) {
    const auto found = onednn::backward_weights(engine(), c);
    return {found,
            {{DNNL_ARG_SRC, x, c.x},
             {DNNL_ARG_DIFF_DST, y, c.y},
             {DNNL_ARG_DIFF_WEIGHTS, w, found.diff_weights_desc()}}};
  }
  dnnl::post_ops after;
  if (sink.relu) onednn::append_relu(after);
  const auto found = onednn::forward(engine(), c, after);
  Call call{found, {{DNNL_ARG_SRC, x, c.x}, {DNNL_ARG_WEIGHTS, w, found.weights_desc()}}};
  if (sink.bias) call.arguments.push_back({DNNL_ARG_BIAS, {sink.bias, c.bias}, c.bias});
  call.arguments.push_back({DNNL_ARG_DST, y, c.y});
  return call;
}

std::optional<Call> call_for(const ConvTask& task) {
  const Sink& sink = task.sink;
  // Given a channel slice, oneDNN drops to its reference kernels.
  if (!task.x.dense() || !task.y.dense()) return std::nullopt;
  if (sink.addend || sink.gate || sink.mask || sink.sums || sink.moments) return std::nullopt;
  const bool product = task.pointwise() && task.x.positions() == 1;
  if (!sink.plain() && (product || task.pass != ConvPass::forward)) return std::nullopt;
  try {
    Call call = product ? matmul_call(task) : convolution_call(task);
    const std::string_view kernel = call.description.impl_info_str();
    // In oneDNN 2.6, this kernel overruns its scratch memory unless the channels fill its vectors.
    const bool overruns = kernel.find("1x1") != std::string_view::npos &&
                          kernel.starts_with("jit") && task.stride != Shape{1, 1} &&
                          task.w.channels() % 16 != 0;
    if (kernel.starts_with("ref") || overruns) return std::nullopt;
    return call;
  } catch (const dnnl::error& error) {
    if (error.status == dnnl_unimplemented) return std::nullopt;
    fail("oneDNN {} for {}", error.what(), describe(task));
  }
}

std::vector<std::string> options(const ConvTask& task, const Target& /*target*/) {
  const std::optional<Call> call = call_for(task);
  if (!call) return {};
  return {call->description.impl_info_str()};
}

void emit(Program& program, const ConvTask& task, const std::string& /*option*/) {
  const std::optional<Call> call = call_for(task);
  if (!call) fail("oneDNN does not support {}", describe(task));
  const Call::Argument& result = call->arguments.back();
  const bool direct = result.given.desc == result.wanted;
  const Desc scratch_desc = call->description.scratchpad_desc();
  const Tensor scratch = program.workspace(scratch_desc.get_size());
  std::vector<std::pair<int, Operand>> operands;
  if (scratch) operands.emplace_back(DNNL_ARG_SCRATCHPAD, Operand{scratch, scratch_desc});
  for (const Call::Argument& each : call->arguments) {
    operands.emplace_back(each.role, &each != &result ? reordered(program, each.given, each.wanted)
                                     : direct         ? each.given
                                                      : like(program, each.wanted));
  }
  Step step = step_of("onednn", dnnl::primitive(call->description), operands);
  step.access.writes.push_back(scratch);
  step.flops = task.flops();
  program.add(step);
  if (!direct) program.add(reorder(operands.back().second, result.given));
}

const bool registered = register_provider(Device::cpu(), {"onednn", options, emit, 10});

}  // namespace
}  // namespace caffeine::ops
