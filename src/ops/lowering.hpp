#pragma once

#include <map>
#include <utility>
#include <vector>

#include "ops/kernels/normalize.hpp"
#include "ops/packing.hpp"

namespace caffeine::ops {

// A parameter's working copy or gradient.
struct PackedWeights {
  Tensor tensor;
  Packing packing;
};

struct Parameter {
  Tensor data;  // constant unless this program's update writes it
  bool wants_gradient = false;
  PackedWeights gradient;
};

// What the ops of one program share while they add their steps to it.
class Lowering {
 public:
  // The Blobs hold a Status and a RandomState.
  Lowering(Program& program, const Blob& status, const Blob& random);

  Program& program() const { return program_; }
  const Tensor& status() const { return status_; }
  // The first call in a forward stage adds the step that counts passes.
  Tensor random();
  bool draws() const { return counts_passes_; }

  // The weights in the form of `wanted`, whose tensor is new, or a part of a new one.
  Tensor working_copy(const Parameter& weights, const PackedWeights& wanted);
  // The copy of a trained parameter that its update must refresh; "none" if there is none.
  PackedWeights maintained_copy(const Tensor& weights) const;

  // Running statistics change last, once the pass is known to be sound.
  void defer(const UpdateRunningStatistics::Entry& statistics) {
    statistics_.push_back(statistics);
  }
  void finish_forward();

  // Adds a gradient to a tensor in Caffe's order, dividing it by a double on the device, if any.
  void accumulate(const PackedWeights& gradient, const Tensor& total, const Tensor& divisor = {});

 private:
  Program& program_;
  Tensor status_;
  Tensor random_;
  bool counts_passes_ = false;
  std::map<const Buffer*, PackedWeights> maintained_;
  std::vector<UpdateRunningStatistics::Entry> statistics_;
};

// Marks the steps added in a scope as ones that nothing waits for soon.
class OffCriticalPath {
 public:
  explicit OffCriticalPath(Program& program)
      : program_(program), was_urgent_(std::exchange(program.cursor.urgent, false)) {}
  OffCriticalPath(const OffCriticalPath&) = delete;
  OffCriticalPath& operator=(const OffCriticalPath&) = delete;
  ~OffCriticalPath() { program_.cursor.urgent = was_urgent_; }

 private:
  Program& program_;
  bool was_urgent_;
};

}  // namespace caffeine::ops
