#include "net/plan_cache.hpp"

#include <algorithm>

#include "ops/filter.hpp"

namespace caffeine {
namespace {

constexpr size_t kMostPlansKept = 16;

// What a forward pass both reads and changes, but for the data layers, which a repeat leaves out.
class PassStart {
 public:
  PassStart(const Model& model, PlanSetting& setting)
      : setting_(setting), random_(setting.random.get()) {
    Blobs changing = model.carried;
    for (const int input : model.input_indices) {
      const Model::Name& name = model.names[input];
      if (name.first != name.last) changing.push_back(model.blobs[input].get());
    }
    for (Blob* blob : changing) saved_.push_back({blob, blob->shape(), blob->data_values()});
  }

  void restore() const {
    setting_.random.set(random_);
    for (const auto& [blob, shape, values] : saved_) {
      if (blob->shape() == shape) blob->set_data_values(values);
    }
  }

 private:
  struct Saved {
    Blob* blob;
    Shape shape;
    std::vector<double> values;
  };

  PlanSetting& setting_;
  ops::RandomState random_;
  std::vector<Saved> saved_;
};

}  // namespace

Plan& PlanCache::current() {
  model_.require_same_parameters();
  model_.reshape(false);
  const auto found = std::ranges::find(plans_, model_.input_shapes(), &Plan::input_shapes);
  if (found != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, found);
    return plans_.front();
  }
  // A net whose input keeps changing shape would spend its time on timing kernels.
  setting_.target.times_kernels = plans_made_++ < 2;
  // A training plan holds working copies of all the weights, so only a Filter is worth several.
  const size_t most = update_ != nullptr && model_.filters.empty() ? 1 : kMostPlansKept;
  if (plans_.size() == most) plans_.pop_back();
  return plans_.emplace_front(model_, setting_, status_, update_);
}

PlanReport PlanCache::report(int repeats) {
  if (repeats > 0 && !model_.filters.empty()) {  // times one batch, which the plan is known to fit
    run([](Plan& plan) { plan.run(Stage::forward, Stage::forward); });
    model_.layers_done = model_.filters.back();
  }
  return current().report(repeats);
}

Plan& PlanCache::run(const std::function<void(Plan&)>& pass) {
  Plan* plan = &current();
  if (model_.filters.empty()) {
    pass(*plan);
    return *plan;
  }
  const PassStart start(model_, setting_);
  for (model_.layers_done = 0;; plan = &current()) {
    try {
      pass(*plan);
      model_.layers_done = 0;
      return *plan;
    } catch (const ops::SelectionChanged& change) {
      start.restore();
      model_.layers_done = std::max(model_.layers_done, change.layer);
      model_.expect_selection(change.layer, change.count);
    }
  }
}

}  // namespace caffeine
