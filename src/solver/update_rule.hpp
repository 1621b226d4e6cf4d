#pragma once

#include "caffeine/net.hpp"
#include "net/plan/update_hook.hpp"
#include "ops/kernels/update.hpp"
#include "ops/state.hpp"

namespace caffeine {

// An update rule with its schedule, clipping and loss scaling, as steps of a plan, and the state
// that they keep.
class UpdateRule : public UpdateHook {
 public:
  UpdateRule(const Net& net, const SolverParameter& param, bool keeps_diffs);

  bool needs_diffs() const override { return keeps_diffs_ || tick_.iter_size > 1; }
  Tensor loss_scale(Program& program) override;
  void after_forward(ops::Lowering& lowering, bool via_diffs) override;
  void take(ops::Lowering& lowering, int learnable, const Tensor& weights,
            const ops::PackedWeights& gradient) override;
  void finish(ops::Lowering& lowering) override;

  int iter_size() const { return tick_.iter_size; }

  ops::OnDevice<ops::Clock> clock;
  Blob losses;                                 // a ring, one a step
  std::vector<std::shared_ptr<Blob>> history;  // every first one, then every second

 private:
  void add_tick(ops::Lowering& lowering, const Tensor& squares);
  void add_updates(Program& program);

  const Net& net_;
  bool keeps_diffs_;
  Blob stepvalues_;
  ops::Tick tick_;
  // While a plan is being made.
  bool via_diffs_ = false;
  bool waits_for_all_ = false;
  std::vector<ops::Learnable> ready_;
};

}  // namespace caffeine
