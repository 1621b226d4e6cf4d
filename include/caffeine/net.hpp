#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "caffeine/io.hpp"
#include "caffeine/layer.hpp"

namespace caffeine {

struct NetOptions {
  Execution execution;
  // The blobs to keep readable besides the inputs and outputs; unset keeps all. The others may be
  // fused away or overwritten, which is much faster, and reading one throws.
  std::optional<std::vector<std::string>> keep;
  // Backward will not be called, so nothing is saved for it.
  bool forward_only = false;
  // Inputs are converted to the plan's layout only after a mutable access, not at every pass.
  bool constant_inputs = false;
};

// One launch, or a few, of a plan.
struct PlanStep {
  enum class Stage { prepare, forward, backward, update };
  Stage stage = Stage::forward;
  int layer = -1;  // the first of the layers that it computes; -1 for none
  std::string name;
  double flops = 0;
  double bytes = 0;  // read and written, each tensor once
  double ms = 0;     // run alone; only from Net::Profile
};

struct PlanReport {
  std::string text;  // ops, fusions, layouts and kernels, for people
  std::vector<PlanStep> steps;
  size_t arena_bytes = 0;
};

// What loading weights did, by layer name.
struct LoadReport {
  std::vector<std::string> loaded;
  std::vector<std::string> missing;  // have parameters, but are not in the file
  std::vector<std::string> unused;   // are in the file, but not in the net
};

// With the weights, all that a Net needs to carry on as if it had never stopped.
struct NetProgress {
  uint64_t seed = 0;
  uint64_t passes = 0;
  std::vector<uint64_t> records_read;  // by each data layer, in order
};

class Net {
 public:
  Net(const std::string& file, Phase phase, const NetOptions& options = {});
  // Phase, level and stages are those of definition.param.state().
  explicit Net(const NetDefinition& definition, const NetOptions& options = {});
  Net(const Net&) = delete;
  Net& operator=(const Net&) = delete;
  ~Net();

  // Follows any change to the inputs' shapes, runs the net and returns its outputs. On a GPU it may
  // return early; reading a Blob waits.
  const Blobs& Forward(float* loss = nullptr);
  // Starts from the loss weights and, under force_backward, from the diffs of the other outputs.
  // Overwrites the blobs' diffs and adds to the parameters'.
  void Backward();
  // Both passes as one; returns the loss.
  double ForwardBackward();
  // The weighted loss of the last pass.
  double loss() const;
  void Reshape();
  void ClearParamDiffs();
  // Waits for the device.
  void Synchronize() const;

  // Layers are matched by name, and repeated names in order. A mismatch changes nothing and throws.
  LoadReport CopyTrainedLayersFrom(const std::string& file);
  LoadReport CopyTrainedLayersFrom(const std::vector<LayerWeights>& weights);
  LoadReport ShareTrainedLayersWith(const Net& other);
  void ToProto(NetParameter* param, bool write_diff = false) const;

  NetProgress progress() const;
  void set_progress(const NetProgress& progress);
  // The records in one pass over the data, of the first data layer that has such a number.
  std::optional<int64_t> record_count() const;
  // Hands copies of records and their labels to the MemoryData layer of that name, or to the first.
  // Each pass takes the next batch_size of them, wrapping at the end.
  void SetInputArrays(const Blob& data, const Blob& labels, const std::string& layer = "");

  const std::string& name() const;
  Phase phase() const;
  const Execution& execution() const;  // with precision and seed set

  const std::vector<std::shared_ptr<Layer>>& layers() const;
  const std::vector<std::string>& layer_names() const;
  std::shared_ptr<Layer> layer_by_name(const std::string& name) const;
  // `file:line: layer "name" (Type)`
  std::string layer_location(int layer) const;
  const std::vector<Blobs>& bottom_vecs() const;
  const std::vector<Blobs>& top_vecs() const;
  // If a layer reads this input as class labels, the number of classes.
  std::optional<int64_t> label_classes(const std::string& blob) const;

  // One Blob a name. Where layers work in place, it has the last one's data and the first one's
  // diff.
  const std::vector<std::shared_ptr<Blob>>& blobs() const;
  const std::vector<std::string>& blob_names() const;
  const std::vector<double>& blob_loss_weights() const;
  bool has_blob(const std::string& name) const;
  std::shared_ptr<Blob> blob_by_name(const std::string& name) const;
  // Inputs are the tops of Input layers; outputs are the blobs that nothing reads, ordered by name.
  const Blobs& input_blobs() const;
  const Blobs& output_blobs() const;
  const std::vector<int>& input_blob_indices() const;
  const std::vector<int>& output_blob_indices() const;
  int num_inputs() const { return static_cast<int>(input_blobs().size()); }
  int num_outputs() const { return static_cast<int>(output_blobs().size()); }

  // Every parameter once, in the order of a solver's history, with its multipliers.
  const Blobs& learnable_params() const;
  const std::vector<float>& params_lr() const;
  const std::vector<float>& params_weight_decay() const;

  // The plan for the current shapes. Profile also runs it, a step at a time, and gives mean times.
  PlanReport DescribePlan();
  PlanReport Profile(int repeats);

  struct Impl;
  Impl& impl() { return *impl_; }

 private:
  std::unique_ptr<Impl> impl_;
};

}  // namespace caffeine
