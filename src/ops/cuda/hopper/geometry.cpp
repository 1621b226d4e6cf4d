#include "ops/cuda/hopper/geometry.hpp"

#include <algorithm>
#include <numeric>

namespace caffeine::ops::hopper {
namespace {

constexpr int kMostCorner = 127;
constexpr int kMostOffset = 255;
constexpr int kMostStride = 8;
constexpr int64_t kMostPlaces = 1 << 30;

Axis forward_axis(const ConvTask& task, int axis) {
  const auto size = [&](const Tensor& tensor) { return static_cast<int>(tensor.shape[2 + axis]); };
  return {.extent = size(task.x),
          .count = size(task.y),
          .origin = -static_cast<int>(task.pad[axis]),
          .stride = static_cast<int>(task.stride[axis]),
          .taps = {.count = size(task.w),
                   .step = static_cast<int>(task.dilation[axis]),
                   .next = axis == 0 ? static_cast<int>(task.w.shape[3]) : 1}};
}

// The pixels remainder + i * stride of x are read by the taps that land on that remainder. Taking
// those from last to first makes their positions in y ascend.
Axis data_axis(const Axis& forward, int remainder) {
  const Taps& taps = forward.taps;
  const int common = std::gcd(forward.stride, taps.step);
  Axis axis{.extent = forward.count,
            .count = static_cast<int>(ceil_div(forward.extent - remainder, forward.stride)),
            .origin = 0,
            .stride = 1,
            .taps = {.step = taps.step / common, .next = -forward.stride / common * taps.next},
            .phases = {{.first_result = remainder}},
            .result_step = forward.stride};
  for (int tap = taps.count - 1; tap >= 0; --tap) {
    const int position = remainder - forward.origin - tap * taps.step;
    if (position % forward.stride != 0 || axis.taps.count++ > 0) continue;
    axis.origin = position / forward.stride;
    axis.phases[0].first_tap = tap * taps.next;
  }
  return axis;
}

// The first remainder with a number of taps has the most results. If it does not also read the
// earliest pixels, the sweep is out of range.
std::vector<Axis> data_axes(const Axis& forward) {
  std::vector<Axis> axes;
  for (int remainder = 0; remainder < std::min(forward.stride, forward.extent); ++remainder) {
    const Axis axis = data_axis(forward, remainder);
    const auto like = std::ranges::find(axes, axis.taps.count,
                                        [](const Axis& other) { return other.taps.count; });
    if (like == axes.end()) {
      axes.push_back(axis);
    } else {
      like->phases.push_back(axis.phases[0]);
      like->phases.back().offset = axis.origin - like->origin;
    }
  }
  return axes;
}

}  // namespace

int Sweep::line() const {
  // The zeros before the next line can stand for those after this one.
  int shared = std::min(overhang(), w.count);
  for (const Phase& phase : w.phases) {
    const int origin = w.origin + phase.offset;
    shared = std::min({shared, -origin, origin + w.count + overhang() - w.extent});
  }
  return round_up(w.count + overhang() - std::max(shared, 0), pooled ? 2 : 1);
}

bool Sweep::flat() const {
  const auto whole = [](const Axis& axis) {
    return axis.origin == 0 && axis.stride == 1 && axis.count == axis.extent &&
           std::ranges::all_of(axis.phases, [](const Phase& phase) { return phase.offset == 0; });
  };
  return taps() == 1 && whole(h) && whole(w);
}

std::array<int, 2> Sweep::upper_corner() const {
  const auto corner = [](const Axis& axis, int places) {
    return axis.origin + (places - 1) * axis.stride + 1 - axis.extent;
  };
  return {corner(w, line()), corner(h, h.count)};
}

bool Sweep::in_range() const {
  const auto fits = [&](const Axis& axis, int upper) {
    const int lower_row = pooled ? axis.stride / 2 : 0;
    const auto reachable = [&](const Phase& phase) {
      return phase.offset >= 0 &&
             phase.offset + lower_row + (axis.taps.count - 1) * axis.taps.step <= kMostOffset;
    };
    return axis.stride <= kMostStride && std::abs(axis.origin) <= kMostCorner &&
           std::abs(upper) <= kMostCorner && std::ranges::all_of(axis.phases, reachable);
  };
  const std::array upper = upper_corner();
  return places() <= kMostPlaces && std::max(w.phases.size(), h.phases.size()) <= Phases::kMost &&
         (taps() == 0 || (fits(w, upper[0]) && fits(h, upper[1])));
}

Sweep forward_sweep(const ConvTask& task) {
  Sweep sweep{static_cast<int>(task.x.items()), forward_axis(task, 0), forward_axis(task, 1)};
  if (const Tensor& pooled = task.sink.pooled) {
    sweep.pooled = true;
    sweep.h.count = pooled.shape[2];
    sweep.h.stride *= 2;
  }
  return sweep;
}

std::vector<Sweep> data_sweeps(const ConvTask& task, bool spread) {
  const Sweep forward = forward_sweep(task);
  std::vector<Sweep> sweeps;
  for (const Axis& h : data_axes(forward.h)) {
    for (const Axis& w : data_axes(forward.w)) sweeps.push_back({forward.items, h, w});
  }
  if (spread && sweeps[0].phases() == 1 &&
      std::all_of(sweeps.begin() + 1, sweeps.end(),
                  [](const Sweep& sweep) { return sweep.taps() == 0; })) {
    sweeps.resize(1);
    for (Axis* axis : {&sweeps[0].h, &sweeps[0].w}) axis->parts = axis->result_step;
  }
  return sweeps;
}

Sweep results_of(const Sweep& sweep) {
  constexpr Taps kOne{.count = 1};
  return {sweep.items,
          {sweep.h.count, sweep.h.count, 0, 1, kOne},
          {sweep.w.count, sweep.line(), 0, 1, kOne}};
}

}  // namespace caffeine::ops::hopper
