#pragma once

#include <functional>
#include <list>

#include "net/plan/plan.hpp"

namespace caffeine {

// A Model's plans for the shapes that it has had lately.
class PlanCache {
 public:
  // The references must outlive this object.
  PlanCache(Model& model, PlanSetting& setting, const Blob& status, UpdateHook* update = nullptr)
      : model_(model), setting_(setting), status_(status), update_(update) {}

  // Brings the shapes up to date, and gives the plan for them.
  Plan& current();
  // Gives `pass` the current plan to run from its start. If a Filter finds that the plan is for
  // another number of items, the pass so far is undone and repeated with one that fits.
  Plan& run(const std::function<void(Plan&)>& pass);
  // As Plan::report, for the current plan.
  PlanReport report(int repeats);
  void clear() { plans_.clear(); }

 private:
  Model& model_;
  PlanSetting& setting_;
  const Blob& status_;
  UpdateHook* update_;
  std::list<Plan> plans_;  // the most recently used first
  int64_t plans_made_ = 0;
};

}  // namespace caffeine
