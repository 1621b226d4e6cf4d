#pragma once

#include <optional>

#include "caffeine/error.hpp"
#include "net/graph/graph.hpp"
#include "net/plan/update_hook.hpp"
#include "ops/state.hpp"
#include "runtime/executor.hpp"

namespace caffeine {

// What the plans of one net share.
struct PlanSetting {
  Target target;
  Stream stream;
  std::shared_ptr<Arena> arena;
  ops::OnDevice<ops::RandomState> random;
};

// A Model compiled for its current shapes.
class Plan {
 public:
  Plan(const Model& model, const PlanSetting& setting, const Blob& status,
       UpdateHook* update = nullptr);

  void run(Stage first, Stage last);
  // With `repeats` above 0, times the steps too.
  PlanReport report(int repeats);

  const std::vector<Shape>& input_shapes() const { return input_shapes_; }
  bool writes_status() const { return writes_status_; }
  bool via_diffs() const { return via_diffs_; }

 private:
  std::string describe_graph() const;
  [[noreturn]] void explain(const OutOfMemory& error) const;

  const Model& model_;
  std::vector<Shape> input_shapes_;
  graph::Graph graph_;
  std::unique_ptr<Executor> executor_;
  bool writes_status_ = false;
  bool via_diffs_ = true;
};

}  // namespace caffeine
