#pragma once

#include "net/model.hpp"
#include "net/plan_cache.hpp"

namespace caffeine {

struct Net::Impl {
  Impl(const NetDefinition& definition, const NetOptions& options);

  PlanReport report(int repeats);
  // Runs stages of the plan for the current shapes, and throws if it met a bad label.
  void run(Stage first, Stage last);
  // The message for a failed status.
  std::string describe(const ops::Status& failed) const;

  Model model;
  PlanSetting setting;
  ops::OnDevice<ops::Status> status;
  PlanCache plans{model, setting, status.blob()};
  // Of the last pass: the plan, if Backward may follow it, and where its loss is.
  Plan* forwarded = nullptr;
  const ops::OnDevice<ops::Status>* last_status = &status;
};

}  // namespace caffeine
