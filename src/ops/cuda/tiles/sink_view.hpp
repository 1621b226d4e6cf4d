#pragma once

#include "core/portable.hpp"
#include "ops/conv/task.hpp"

namespace caffeine::ops::tiles {

// Of a tensor that these kernels take. It leaves room in an int for the offsets of padding, which
// are computed though never used.
inline constexpr int64_t kMostSpan = int64_t{1} << 30;

// Pixels of channels, as a kernel sees them.
struct Rows {
  const void* data = nullptr;
  int pitch = 0;
};

// For the running step.
Rows rows_of(const Tensor& tensor);

// The work that a sink asks for, as a set of these.
enum SinkWork : unsigned {
  kAdds = 1U << 0,
  kActivates = 1U << 1,  // a bias, a ReLU or both
  kTakesMoments = 1U << 2,
  kGates = 1U << 3,
  kMasks = 1U << 4,
  kTakesSums = 1U << 5,
  kHasPartner = 1U << 6,
};

// The sinks that a kernel is compiled for. The less it leaves open, the fewer instructions and
// registers it needs.
enum SinkKind { kAnySink, kActivationSink, kNormalisationSink, kSummingSink };

CAFFEINE_HD constexpr unsigned certain_work(SinkKind kind) {
  return kind == kNormalisationSink ? kMasks | kTakesSums | kHasPartner : 0;
}

CAFFEINE_HD constexpr unsigned possible_work(SinkKind kind) {
  if (kind == kAnySink) return ~0U;
  if (kind == kSummingSink) return kTakesSums | kHasPartner;
  return kind == kActivationSink ? kActivates | kTakesMoments : certain_work(kind);
}

bool covers(SinkKind kind, const Sink& sink);

// A Sink, as SinkWriter takes it.
struct SinkView {
  unsigned work;
  void* result;
  int pitch;
  int channels;
  Rows addend;
  Rows companion;  // the gate or the partner
  const void* bias;
  float least;  // 0 for a ReLU, else minus infinity
  const uint8_t* mask;
  const float* center;
  float* totals;  // the sums or the moments
  int totals_pitch;
};

// For the running step.
SinkView view_of(const Sink& sink);

// Whether a kernel with 16-byte accesses, 32-bit offsets and a SinkWriter can do the task. It must
// choose a pivot to take moments of f32.
bool suits_sink_writer(const ConvTask& task, const Target& target, bool chooses_pivot = false);

}  // namespace caffeine::ops::tiles
