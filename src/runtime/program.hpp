#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/stream.hpp"
#include "runtime/tensor.hpp"

namespace caffeine {

// As PlanStep::Stage, whose header is too heavy for CUDA sources.
enum class Stage { prepare, forward, backward, update };

// What a program is made for.
struct Target {
  Device device;
  Precision precision = Precision::fp32;
  bool tuned = true;
  bool deterministic = false;
  bool times_kernels = true;   // on a GPU, unless deterministic; otherwise they are chosen by rule
  bool fuses_eagerly = false;  // also where it does not pay, so that tests can use small nets

  static Target of(const Execution& execution);
  DType wide() const { return precision == Precision::fp64 ? DType::f64 : DType::f32; }
  // Of convolutions' inputs, outputs and working weights.
  DType storage() const;
  Format planar() const { return {wide(), Layout::planar}; }
};

// "None" tensors may be listed, and are ignored. A written tensor may also be read.
struct Access {
  std::vector<Tensor> reads;
  std::vector<Tensor> writes;
};

struct Step {
  std::string name;
  Access access;
  std::function<void(const Stream&)> run;  // on a GPU, only enqueues work on the stream
  double flops = 0;
  bool on_host = false;  // must run at every pass, so cannot be captured
  // Set by Program::add.
  Stage stage = Stage::forward;
  int layer = -1;
  bool urgent = true;  // later steps are waiting for it, unlike a weight gradient
};

// A kernel is a struct of arguments with a `name`, an access(), and a launch() for each of these.
struct OnCpu {};
struct OnGpu {
  const Stream& stream;
};

template <class Kernel>
void launch_on([[maybe_unused]] const Stream& stream, const Kernel& kernel) {
#ifdef CAFFEINE_WITH_CUDA
  if (stream.device().is_gpu()) return launch(OnGpu{stream}, kernel);
#endif
  launch(OnCpu{}, kernel);
}

template <class Kernel>
Step step_for(const Kernel& kernel) {
  return {Kernel::name, kernel.access(),
          [kernel](const Stream& stream) { launch_on(stream, kernel); }};
}

// Steps in an order in which they may run, over tensors that get their memory later.
class Program {
 public:
  // Where added steps belong.
  struct Cursor {
    Stage stage = Stage::forward;
    int layer = -1;
    bool urgent = true;
  };

  explicit Program(const Target& target) : target_(target) {}
  const Target& target() const { return target_; }

  // Uninitialised, and alive from the first step that uses it to the last.
  Tensor temporary(const Shape& shape, Format format) const { return make_tensor(shape, format); }
  Tensor like(const Tensor& other) const { return temporary(other.shape, other.format()); }
  // Scratch for one step, aligned to 256 bytes; "none" for 0 bytes.
  Tensor workspace(size_t bytes) const;
  // Small, and zero when the current stage starts.
  Tensor zeroed(const Shape& shape, DType type);
  // Gives a new tensor memory of its own, zero at first and kept from pass to pass.
  Tensor persistent(Tensor tensor) const;
  // The Blob must outlive the program.
  Tensor data_of(const Blob& blob) { return bind(blob, blob.data()); }
  Tensor diff_of(const Blob& blob) { return bind(blob, blob.diff()); }

  void add(Step step);
  template <class Kernel>
  void add(const Kernel& kernel) {
    add(step_for(kernel));
  }
  // For a step whose results follow from what it reads. If all that is constant, the results become
  // so too, and the step runs only after a change.
  void derive(Step step);

  // Takes back all later steps.
  void keep_steps(size_t count);

  Cursor cursor;
  bool backward_repeats = false;  // so it must not overwrite what the forward stage saved

  std::vector<Step>& steps() { return steps_; }
  const std::vector<Step>& steps() const { return steps_; }

 private:
  Tensor bind(const Blob& blob, const Blob::Storage& storage);

  Target target_;
  std::vector<Step> steps_;
  std::map<const Blob::Storage*, Tensor> bound_;
  std::map<Stage, size_t> clearing_steps_;
};

}  // namespace caffeine
