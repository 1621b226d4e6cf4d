#include "solver/trainer.hpp"

#include <algorithm>
#include <numeric>

#include "core/allocator.hpp"
#include "core/require.hpp"
#include "net/net_impl.hpp"
#include "solver/update_rule.hpp"

namespace caffeine {
namespace {

// The host looks at a copy of the status this often, one look behind, so it is never more than
// twice as many steps ahead of the GPU and never leaves it idle.
constexpr int kStepsBetweenLooks = 16;
constexpr double kSmallestLossScale = 0x1p-16;

}  // namespace

struct Trainer::Impl {
  Impl(Net& owner, const SolverParameter& param)
      : net(owner),
        inner(owner.impl()),
        rule(owner, param, !inner.model.options.keep || param.snapshot_diff()),
        seen(allocate_host(device(), sizeof(ops::Status))),
        copied(device()) {
    require(!inner.model.options.forward_only, "a net that is forward_only cannot be trained");
    new (seen.get()) ops::Status;
  }
  ~Impl() { inner.last_status = &inner.status; }

  Device device() const { return net.execution().device; }

  PlanCache& ready_plans() {
    inner.forwarded = nullptr;
    inner.last_status = &status;
    return plans;
  }

  void forget_diffs() const {
    for (const Blob* blob : net.learnable_params()) {
      SyncedMemory& diff = *blob->diff().memory;
      if (diffs_forgotten && diff.head() == SyncedMemory::Head::uninitialized) continue;
      diff.discard(
          "training did not keep the parameters' diffs; keep all blobs, or set snapshot_diff");
    }
    diffs_forgotten = true;
  }

  void require_sound() const {
    const ops::Status found = status.get();
    if (found.code == ops::Status::ok) return;
    fail("training stopped at iteration {}: {}", rule.clock.get().iteration, inner.describe(found));
  }

  void look_at_status() {
    if (!device().is_gpu()) return require_sound();
    if (++steps % kStepsBetweenLooks != 0) return;
    const DeviceScope scope(device());
    copied.synchronize();
    if (static_cast<const ops::Status*>(seen.get())->code != ops::Status::ok) require_sound();
    inner.setting.stream.copy(seen.get(), status.blob().data().read(device()), sizeof(ops::Status));
    copied.record(inner.setting.stream);
  }

  Net& net;
  Net::Impl& inner;
  UpdateRule rule;
  ops::OnDevice<ops::Status> status;
  PlanCache plans{inner.model, inner.setting, status.blob(), &rule};
  std::shared_ptr<void> seen;
  Event copied;
  int64_t steps = 0;
  mutable bool diffs_forgotten = false;
};

Trainer::Trainer(Net& net, const SolverParameter& param)
    : impl_(std::make_unique<Impl>(net, param)) {}
Trainer::~Trainer() = default;

void Trainer::step() {
  PlanCache& plans = impl_->ready_plans();
  if (impl_->rule.iter_size() == 1) {
    plans.run([&](Plan& plan) {
      plan.via_diffs() ? impl_->net.ClearParamDiffs() : impl_->forget_diffs();
      plan.run(Stage::forward, Stage::update);
    });
  } else {
    impl_->net.ClearParamDiffs();
    for (int pass = 0; pass < impl_->rule.iter_size(); ++pass)
      plans.run([](Plan& plan) { plan.run(Stage::forward, Stage::backward); });
    plans.current().run(Stage::update, Stage::update);
  }
  impl_->look_at_status();
}

Trainer::Progress Trainer::progress() {
  impl_->require_sound();
  const ops::Clock clock = impl_->rule.clock.get();
  require(clock.loss_scale >= kSmallestLossScale,
          "training stopped by iteration {}: the gradients are not finite in fp16 at any loss "
          "scale; try bf16",
          clock.iteration);
  Progress progress{.iteration = clock.iteration,
                    .current_step = clock.current_step,
                    .rate = clock.rate,
                    .gradient_norm = clock.gradient_norm,
                    .loss_scale = clock.loss_scale,
                    .steps_since_overflow = clock.steps_since_overflow};
  if (clock.losses_recorded == 0) return progress;
  const Blob& ring = impl_->rule.losses;
  const int64_t count = std::min<int64_t>(clock.losses_recorded, ring.count());
  const auto* losses = ring.cpu_data<double>();
  progress.loss = std::accumulate(losses, losses + count, 0.0) / static_cast<double>(count);
  progress.last_loss = losses[(clock.losses_recorded - 1) % ring.count()];
  return progress;
}

void Trainer::restore(const Progress& progress) {
  const bool scales = impl_->net.execution().precision == Precision::fp16;
  impl_->rule.clock.set({.loss_scale = scales && progress.loss_scale != 1
                                           ? progress.loss_scale
                                           : impl_->rule.clock.get().loss_scale,
                         .iteration = progress.iteration,
                         .current_step = progress.current_step,
                         .steps_since_overflow = progress.steps_since_overflow});
  impl_->status.set({});
}

const std::vector<std::shared_ptr<Blob>>& Trainer::history() const { return impl_->rule.history; }

PlanReport Trainer::describe_plan() { return impl_->ready_plans().report(0); }
PlanReport Trainer::profile(int repeats) { return impl_->ready_plans().report(repeats); }

}  // namespace caffeine
