#include "solver/update_rule.hpp"

#include <algorithm>

#include "core/require.hpp"
#include "ops/kernels/copy.hpp"
#include "solver/settings.hpp"

namespace caffeine {
namespace {

// An update starts, beside the rest of the backward pass, once this many weights are ready.
constexpr int64_t kWeightsWorthALaunch = 1 << 18;
constexpr double kFirstLossScale = 1 << 12;
constexpr int kMostLossesAveraged = 1 << 24;

template <class Action>
void for_launches(const std::vector<ops::Learnable>& all, Action action) {
  for (auto first = all.begin(); first != all.end();) {
    const auto end = first + std::min<ptrdiff_t>(ops::kMostLearnablesALaunch, all.end() - first);
    action(std::vector<ops::Learnable>(std::exchange(first, end), end));
  }
}

// Marks the steps added in a scope as the update's.
class UpdateStage {
 public:
  explicit UpdateStage(Program& program)
      : program_(program), before_(std::exchange(program.cursor, {Stage::update, -1, false})) {}
  UpdateStage(const UpdateStage&) = delete;
  UpdateStage& operator=(const UpdateStage&) = delete;
  ~UpdateStage() { program_.cursor = before_; }

 private:
  Program& program_;
  Program::Cursor before_;
};

}  // namespace

UpdateRule::UpdateRule(const Net& net, const SolverParameter& p, bool keeps_diffs)
    : net_(net), keeps_diffs_(keeps_diffs), stepvalues_({p.stepvalue_size()}, DType::i32) {
  require(p.iter_size() >= 1, "iter_size is {}; expected 1 or more", p.iter_size());
  require(p.average_loss() >= 1 && p.average_loss() <= kMostLossesAveraged,
          "average_loss is {}; expected 1 to {}", p.average_loss(), kMostLossesAveraged);
  tick_ = {.schedule = schedule_of(p),
           .rule = rule_of(p),
           .iter_size = p.iter_size(),
           .clip = p.clip_gradients(),
           .scales_loss = net.execution().precision == Precision::fp16};
  std::copy(p.stepvalue().begin(), p.stepvalue().end(), stepvalues_.mutable_cpu_data<int32_t>());
  losses = Blob({p.average_loss()}, DType::f64);
  clock.set({.loss_scale = tick_.scales_loss ? kFirstLossScale : 1});
  for (int i = 0; i < tick_.rule.histories(); ++i) {
    for (const Blob* weights : net.learnable_params()) {
      history.push_back(
          std::make_shared<Blob>(weights->shape(), weights->type(), net.execution().device));
    }
  }
}

Tensor UpdateRule::loss_scale(Program& program) {
  return tick_.scales_loss ? program.data_of(clock.blob()) : Tensor{};
}

void UpdateRule::after_forward(ops::Lowering& lowering, bool via_diffs) {
  Program& program = lowering.program();
  ready_.clear();
  via_diffs_ = via_diffs;
  waits_for_all_ = tick_.clip >= 0 || tick_.scales_loss;
  if (tick_.iter_size > 1)
    program.add(ops::AddLoss{lowering.status(), program.data_of(clock.blob())});
  if (!waits_for_all_) add_tick(lowering, {});
}

void UpdateRule::add_tick(ops::Lowering& lowering, const Tensor& squares) {
  Program& program = lowering.program();
  const UpdateStage stage(program);
  ops::Tick tick = tick_;
  tick.status = lowering.status();
  tick.clock = program.data_of(clock.blob());
  tick.losses = program.data_of(losses);
  tick.stepvalues = program.data_of(stepvalues_);
  tick.squares = squares;
  tick.adds_loss = tick.iter_size == 1;
  tick.gradients_scaled = tick.scales_loss && !via_diffs_;
  program.add(tick);
}

void UpdateRule::take(ops::Lowering& lowering, int learnable, const Tensor& weights,
                      const ops::PackedWeights& gradient) {
  Program& program = lowering.program();
  if (via_diffs_ && tick_.scales_loss) {  // so that users read true diffs
    const UpdateStage stage(program);
    const Tensor flat = gradient.tensor.reshaped({weights.count()});
    program.add(ops::Copy{.from = flat, .to = {flat}, .divisor = loss_scale(program)});
  }
  const ops::PackedWeights copy = lowering.maintained_copy(weights);
  const size_t second = learnable + net_.learnable_params().size();
  ready_.push_back({weights, program.data_of(*history[learnable]),
                    second < history.size() ? program.data_of(*history[second]) : Tensor{},
                    gradient.tensor, gradient.packing, copy.tensor, copy.packing,
                    net_.params_lr()[learnable], net_.params_weight_decay()[learnable]});
  int64_t count = 0;
  for (size_t i = 0; i < ready_.size() && !waits_for_all_; ++i) count += ready_[i].weights.count();
  if (!waits_for_all_ &&
      (count >= kWeightsWorthALaunch || ready_.size() == ops::kMostLearnablesALaunch)) {
    add_updates(program);
  }
}

void UpdateRule::add_updates(Program& program) {
  const UpdateStage stage(program);
  for_launches(std::exchange(ready_, {}), [&](std::vector<ops::Learnable> learnables) {
    program.add(ops::Update{std::move(learnables), program.data_of(clock.blob()), tick_.rule});
  });
}

void UpdateRule::finish(ops::Lowering& lowering) {
  Program& program = lowering.program();
  if (waits_for_all_) {
    const UpdateStage stage(program);
    const Tensor squares = ops::make_sums(program, 1, 1);
    for_launches(ready_, [&](std::vector<ops::Learnable> learnables) {
      program.add(ops::SumSquares{std::move(learnables), squares});
    });
    add_tick(lowering, squares);
  }
  add_updates(program);
}

}  // namespace caffeine
