#include "ops/conv/task.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace caffeine::ops {
namespace {

bool all_equal(const Shape& sizes, int64_t value) {
  return std::ranges::all_of(sizes, [&](int64_t size) { return size == value; });
}

std::vector<ConvProvider>& registered(Device device) {
  static std::array<std::vector<ConvProvider>, 2> providers;
  return providers[device.is_gpu() ? 1 : 0];
}

}  // namespace

const Tensor& ConvTask::result() const {
  if (pass == ConvPass::forward) return y;
  return pass == ConvPass::data ? x : w;
}

void ConvTask::set_result(const Tensor& tensor) {
  const_cast<Tensor&>(result()) = tensor;
  sink.tensor = tensor;
}

Access ConvTask::access() const {
  if (pass == ConvPass::forward) return sink.access({x, w});
  return pass == ConvPass::data ? sink.access({y, w}) : sink.access({x, y});
}

double ConvTask::flops() const {
  const int64_t channels = std::min(w.channels(), real_channels);
  return 2.0 * static_cast<double>(y.count()) * static_cast<double>(channels * w.positions());
}

bool ConvTask::pointwise() const {
  return groups == 1 && w.positions() == 1 && all_equal(stride, 1) && all_equal(pad, 0);
}

bool ConvTask::depthwise() const {
  return groups > 1 && groups == x.channels() && groups == y.channels();
}

ConvTask pointwise_task(ConvPass pass, const Tensor& x, const Tensor& w, const Tensor& y) {
  ConvTask task{pass, x.padded(), w, y.padded(), 1, {1, 1}, {0, 0}, {1, 1}, x.channels()};
  task.sink.tensor = task.result();
  return task;
}

std::string describe(const ConvTask& task) {
  constexpr std::array kPasses{"forward", "data", "weights"};
  std::string text =
      fmt::format("{} x {} ({} real) w {} y {} groups {} stride {} pad {} dilation {}",
                  kPasses[static_cast<int>(task.pass)], describe(task.x), task.real_channels,
                  to_string(task.w.shape), describe(task.y), task.groups, to_string(task.stride),
                  to_string(task.pad), to_string(task.dilation));
  const auto mention = [&](const char* name, const Tensor& part) {
    if (part) text += fmt::format(" +{}", name);
    if (part && !part.dense()) text += fmt::format("/{}", part.pitch);
  };
  const Sink& sink = task.sink;
  mention("bias", sink.bias);
  mention("addend", sink.addend);
  if (sink.relu) text += " +relu";
  mention("gate", sink.gate);
  mention(sink.mask_is_optional ? "mask?" : "mask", sink.mask);
  mention("sums", sink.sums);
  mention("partner", sink.partner);
  mention("moments", sink.moments);
  mention("signs", sink.signs);
  if (sink.pooled) text += " +pooled " + describe(sink.pooled);
  mention("choices", sink.choices);
  if (task.w.type != task.x.type) text += " wide";
  return text;
}

bool register_provider(Device kind, const ConvProvider& provider) {
  std::vector<ConvProvider>& providers = registered(kind);
  providers.push_back(provider);
  std::ranges::sort(providers, {}, [](const ConvProvider& each) {
    return std::pair(-each.rank, std::string_view(each.name));
  });
  return true;
}

std::span<const ConvProvider> conv_providers(Device device) { return registered(device); }

}  // namespace caffeine::ops
