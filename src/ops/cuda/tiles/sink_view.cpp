#include "ops/cuda/tiles/sink_view.hpp"

#include <algorithm>
#include <limits>

namespace caffeine::ops::tiles {
namespace {

unsigned work_of(const Sink& sink) {
  const auto when = [](const auto& part, unsigned work) { return part ? work : 0; };
  return when(sink.addend, kAdds) | when(sink.bias || sink.relu, kActivates) |
         when(sink.moments, kTakesMoments) | when(sink.gate, kGates) | when(sink.mask, kMasks) |
         when(sink.sums, kTakesSums) | when(sink.partner, kHasPartner);
}

bool is_reachable(const Tensor& tensor) {
  return !tensor || (tensor.count() > 0 && tensor.span() <= kMostSpan &&
                     tensor.offset * size_of(tensor.type) % 16 == 0);
}

}  // namespace

Rows rows_of(const Tensor& tensor) { return {tensor.data(), static_cast<int>(tensor.pitch)}; }

bool covers(SinkKind kind, const Sink& sink) {
  const unsigned work = work_of(sink);
  return (work & ~possible_work(kind)) == 0 && (certain_work(kind) & ~work) == 0;
}

SinkView view_of(const Sink& sink) {
  const Tensor& totals = sink.moments ? sink.moments : sink.sums;
  return {.work = work_of(sink),
          .result = sink.tensor.mutable_data(),
          .pitch = static_cast<int>(sink.tensor.pitch),
          .channels = static_cast<int>(sink.tensor.channels()),
          .addend = rows_of(sink.addend),
          .companion = rows_of(sink.gate ? sink.gate : sink.partner),
          .bias = sink.bias.data(),
          .least = sink.relu ? 0 : -std::numeric_limits<float>::infinity(),
          .mask = sink.mask.data<uint8_t>(),
          .center = sink.center.data<float>(),
          .totals = totals.mutable_data<float>(),
          .totals_pitch = static_cast<int>(sums_pitch(sink.tensor.channels()))};
}

bool suits_sink_writer(const ConvTask& task, const Target& target, bool chooses_pivot) {
  const Sink& sink = task.sink;
  if (!std::ranges::all_of(
          std::initializer_list<Tensor>{task.x, task.w, task.y, sink.bias, sink.addend, sink.gate,
                                        sink.partner, sink.center},
          is_reachable)) {
    return false;
  }
  // These would share registers.
  if (sink.partner && (sink.gate || sink.bias || sink.relu)) return false;
  if (sink.sums && sink.moments) return false;
  if (sink.moments && sink.tensor.type == DType::f32 && !chooses_pivot) return false;
  return !(target.deterministic && (sink.sums || sink.moments));  // they are added atomically
}

}  // namespace caffeine::ops::tiles
