#pragma once

#include <list>

#include "net/model.hpp"
#include "net/plan/plan.hpp"

namespace caffeine {

struct Net::Impl {
  Impl(const NetDefinition& definition, const NetOptions& options);

  // Brings the shapes up to date, before any pass.
  void get_ready();
  // The plan for the current shapes.
  Plan& plan();
  // Runs stages of it, and throws if it met a bad label.
  void run(Stage first, Stage last);
  // The message for a failed status.
  std::string describe(const ops::Status& failed) const;

  Model model;
  PlanSetting setting;
  ops::OnDevice<ops::Status> status;
  std::list<Plan> plans;  // the most recently used first
  // Of the last pass: the plan, if Backward may follow it, and where its loss is.
  const Plan* forwarded = nullptr;
  const ops::OnDevice<ops::Status>* last_status = &status;
};

}  // namespace caffeine
