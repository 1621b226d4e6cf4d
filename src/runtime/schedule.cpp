#include "runtime/schedule.hpp"

#include <algorithm>
#include <bitset>

namespace caffeine {
namespace {

// Runs of `run` bytes, `period` apart, within [begin, end).
struct Region {
  intptr_t begin;
  intptr_t end;
  intptr_t run;
  intptr_t period;
  bool written;
};

Region region_of(const Tensor& tensor, bool written) {
  const auto element = static_cast<intptr_t>(size_of(tensor.type));
  const intptr_t lane = element * (tensor.channels_last() ? 1 : tensor.positions());
  const intptr_t begin =
      reinterpret_cast<intptr_t>(tensor.buffer->address) + tensor.offset * element;
  return {begin, begin + tensor.span() * element, tensor.lanes() * lane, tensor.pitch * lane,
          written};
}

bool conflict(const Region& a, const Region& b) {
  if (!(a.written || b.written) || a.end <= b.begin || b.end <= a.begin) return false;
  if (a.period != b.period || a.period == 0) return true;
  // Channel slices of one tensor interleave without touching.
  const intptr_t gap = ((b.begin - a.begin) % a.period + a.period) % a.period;
  return gap < a.run || gap + b.run > a.period;
}

bool conflict(const std::vector<Region>& first, const std::vector<Region>& second) {
  return std::ranges::any_of(first, [&](const Region& a) {
    return std::ranges::any_of(second, [&](const Region& b) { return conflict(a, b); });
  });
}

}  // namespace

std::vector<std::vector<int>> find_dependencies(std::span<const Step* const> steps) {
  std::vector<std::vector<Region>> regions(steps.size());
  std::vector<std::bitset<kMostStepsScheduled>> ancestors(steps.size());
  std::vector<std::vector<int>> after(steps.size());
  for (int now = 0; now < std::ssize(steps); ++now) {
    const Access& access = steps[now]->access;
    for (const Tensor& tensor : access.reads) regions[now].push_back(region_of(tensor, false));
    for (const Tensor& tensor : access.writes) regions[now].push_back(region_of(tensor, true));
    for (int earlier = now - 1; earlier >= 0; --earlier) {
      if (ancestors[now][earlier] || !conflict(regions[earlier], regions[now])) continue;
      after[now].push_back(earlier);
      ancestors[now] |= ancestors[earlier];
      ancestors[now].set(earlier);
    }
  }
  return after;
}

}  // namespace caffeine
