#include "caffeine/solver.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <chrono>

#include "core/random.hpp"
#include "core/require.hpp"
#include "net/net_impl.hpp"
#include "solver/preflight.hpp"
#include "solver/snapshot.hpp"
#include "solver/solver_nets.hpp"
#include "solver/tester.hpp"
#include "solver/trainer.hpp"

namespace caffeine {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds kProgressInterval{250};
// Apart from the small numbers from which a net derives its layers' seeds.
constexpr uint64_t kFirstTestSeed = uint64_t{1} << 63;

bool divides(int interval, int iteration) { return interval > 0 && iteration % interval == 0; }

void log_scores(const char* kind, const std::vector<Score>& scores) {
  for (size_t i = 0; i < scores.size(); ++i) {
    LOG(INFO) << "    " << kind << " net output #" << i << ": " << scores[i].to_string();
  }
}

}  // namespace

class Solver::Impl {
 public:
  Impl(SolverParameter solver, SolverOptions options, const std::string& file)
      : param(std::move(solver)),
        options_(std::move(options)),
        place_(file.empty() ? "solver" : file) {
    build_nets(file);
    snapshots_.emplace(param, file, *net, test_nets, *trainer_);
    load_initial_weights();
    LOG_IF(WARNING, param.debug_info()) << place_ << ": debug_info has no effect";
  }

  bool solve() {
    prepare(param.snapshot_after_train());
    LOG(INFO) << "Solving " << net->name();
    LOG(INFO) << "Learning Rate Policy: " << param.lr_policy();
    run_until(param.max_iter());
    report_progress(true);
    if (param.snapshot_after_train() && iteration != last_snapshot_) snapshot();
    if (stopping_) {
      LOG(INFO) << "Optimization stopped early.";
      return false;
    }
    if (divides(param.display(), iteration)) log_closing_loss();
    if (divides(param.test_interval(), iteration)) test_all();
    LOG(INFO) << "Optimization Done.";
    return true;
  }

  void step(int iterations) {
    require(iterations >= 0 && iterations <= INT32_MAX - iteration,
            "cannot do {} steps after iteration {}", iterations, iteration);
    prepare(false);
    run_until(iteration + iterations);
  }

  std::string snapshot() {
    report_progress(true);
    std::string file = snapshots_->write(before_tests_.value_or(test_progress()));
    last_snapshot_ = iteration;
    return file;
  }

  void restore(const std::string& file) {
    displayed_iteration_ = first_iteration_ = iteration = snapshots_->restore(file);
    last_snapshot_ = -1;
    before_tests_.reset();
  }

  SolverParameter param;
  std::shared_ptr<Net> net;
  Snapshots::Nets test_nets;
  int iteration = 0;

 private:
  void build_nets(const std::string& file) {
    NetDefinition train = at(place_, [&] { return train_net_of(param, file); });
    test_definitions_ = at(place_, [&] { return test_nets_of(param, file); });
    caffe::NetState& state = *train.param.mutable_state();
    if (options_.level) state.set_level(*options_.level);
    for (const std::string& stage : options_.stages) state.add_stage(stage);

    NetOptions net_options{options_.execution, options_.keep};
    if (!net_options.execution.seed && param.random_seed() >= 0) {
      net_options.execution.seed = param.random_seed();
    }
    net = std::make_shared<Net>(train, net_options);
    LOG(INFO) << "Using " << describe(net->execution());
    if (!options_.on_progress) log_shapes(*net);
    at(place_, [&] { trainer_.emplace(*net, param); });

    net_options.forward_only = true;
    if (net_options.keep) net_options.keep->clear();
    for (size_t i = 0; i < test_definitions_.size(); ++i) {
      net_options.execution.seed = derive_seed(*net->execution().seed, kFirstTestSeed + i);
      test_nets.push_back(std::make_shared<Net>(test_definitions_[i], net_options));
      unshared_.push_back(test_nets.back()->ShareTrainedLayersWith(*net).missing);
    }
  }

  void load_initial_weights() {
    std::vector<std::string> files;
    for (const std::string& list : param.weights()) {
      for (const std::string& file : split_list(list)) {
        LOG(INFO) << "Finetuning from " << file;
        files.push_back(file);
      }
    }
    const std::vector<std::string> fresh = load_weights(*net, files);
    LOG_IF(WARNING, !fresh.empty()) << "No weights were loaded for these layers, which start from "
                                    << "their fillers: " << quoted_names(fresh);
    for (size_t i = 0; i < test_nets.size(); ++i) {
      std::vector<std::string>& untrained = unshared_[i];
      if (!untrained.empty() && !files.empty()) {
        const std::vector<std::string> missing = load_weights(*test_nets[i], files);
        std::erase_if(untrained,
                      [&](const auto& name) { return !std::ranges::count(missing, name); });
      }
      LOG_IF(WARNING, !untrained.empty())
          << "Test net #" << i
          << " has layers that are neither trained nor loaded: " << quoted_names(untrained);
    }
  }

  // Not part of construction, since the caller may load weights through net() in between.
  void prepare(bool will_snapshot) {
    if (will_snapshot || param.snapshot() > 0) at(place_, [&] { snapshots_->require_writable(); });
    if (checked_) return;
    check_trainable(*net);
    make_testers();
    checked_ = true;
    displayed_at_ = reported_at_ = Clock::now();
  }

  void make_testers() {
    testers_.clear();
    for (int i = 0; i < std::ssize(test_nets); ++i) {
      Net& test = *test_nets[i];
      if (param.test_each_record_once()) {
        testers_.emplace_back(test, test_definitions_[i], test.impl().model.options);
      } else {
        testers_.emplace_back(test, param.test_iter(i), "test_each_record_once: true");
      }
    }
  }

  void run_until(int end) {
    stopping_ = false;
    while (iteration < end && !stopping_) {
      if (divides(param.test_interval(), iteration) &&
          (iteration > 0 || param.test_initialization())) {
        test_all();
        if (stopping_) break;
      }
      before_tests_.reset();
      trainer_->step();
      const int done = iteration++;
      if (param.average_loss() > 1 && done == param.max_iter() - param.average_loss()) {
        oldest_closing_loss_ = trainer_->progress().last_loss;
      }
      if (!options_.on_progress) {
        log_step(done);
      } else if (Clock::now() - reported_at_ >= kProgressInterval) {
        report_progress(false);
      }
      if (divides(param.snapshot(), iteration)) snapshot();
      serve_request();
    }
    trainer_->progress();  // throws what the last steps met
  }

  void serve_request() {
    if (!options_.requested_action) return;
    const SolverAction action = options_.requested_action();
    stopping_ = action == SolverAction::stop || action == SolverAction::snapshot_and_stop;
    if (action == SolverAction::none || action == SolverAction::stop) return;
    if (iteration == last_snapshot_) return;
    try {
      snapshot();
    } catch (const Error& error) {
      if (stopping_) throw;
      LOG(WARNING) << "Training carries on without the snapshot: " << error.what();
    }
  }

  std::vector<NetProgress> test_progress() const {
    std::vector<NetProgress> all;
    for (const auto& test : test_nets) all.push_back(test->progress());
    return all;
  }

  void test_all() {
    if (test_nets.empty()) return;
    trainer_->progress();  // test nets read the weights on streams of their own
    report_progress(true);
    if (!before_tests_) before_tests_ = test_progress();
    for (int i = 0; i < std::ssize(test_nets); ++i) {
      LOG(INFO) << "Iteration " << iteration << ", Testing net (#" << i << ")";
      Tester& tester = testers_[i];
      for (int64_t batch = 0; batch < tester.batches(); ++batch) {
        serve_request();
        if (stopping_) {
          LOG(INFO) << "Test interrupted.";
          return;
        }
        tester.run_batch(batch);
      }
      LOG_IF(INFO, param.test_compute_loss()) << "Test loss: " << tester.means().loss();
      log_scores("Test", tester.means().scores());
    }
  }

  void log_step(int done) {
    const bool changes_rate =
        param.lr_policy() == "multistep" && std::ranges::count(param.stepvalue(), done) > 0;
    const bool displays = divides(param.display(), done);
    if (!changes_rate && !displays) return;
    const Trainer::Progress progress = trainer_->progress();
    if (displays) {
      const auto now = Clock::now();
      const double seconds = std::chrono::duration<double>(now - displayed_at_).count();
      const int steps = iteration - displayed_iteration_;
      LOG(INFO) << "Iteration " << done << " (" << steps / seconds << " iter/s, " << seconds << "s/"
                << steps << " iters), loss = " << progress.loss;
      log_scores("Train", scores_of(*net));
      displayed_at_ = now;
      displayed_iteration_ = iteration;
    }
    LOG_IF(INFO, changes_rate) << "MultiStep Status: Iteration " << done
                               << ", step = " << progress.current_step;
    if (!displays) return;
    LOG(INFO) << "Iteration " << done << ", lr = " << progress.rate;
    const double limit = param.clip_gradients();
    LOG_IF(INFO, limit >= 0 && progress.gradient_norm > limit)
        << "Gradient clipping: scaling down gradients (L2 norm " << progress.gradient_norm << " > "
        << limit << ") by scale factor " << limit / progress.gradient_norm;
  }

  // One more forward pass, whose loss enters the running mean as a step's would.
  void log_closing_loss() {
    const int held = std::min(iteration - first_iteration_, param.average_loss());
    const bool full = held == param.average_loss();
    const double sum = held * trainer_->progress().loss - (full ? oldest_closing_loss_ : 0);
    const int kept = held - full;
    net->Forward();
    LOG(INFO) << "Iteration " << iteration
              << ", loss = " << ((kept > 0 ? sum : 0) + net->loss()) / (kept + 1);
  }

  void report_progress(bool before_log) {
    if (!options_.on_progress || iteration == first_iteration_) return;
    const Trainer::Progress progress = trainer_->progress();
    options_.on_progress({iteration, progress.loss, progress.rate, before_log});
    reported_at_ = Clock::now();
  }

  SolverOptions options_;
  std::string place_;  // for messages
  std::optional<Trainer> trainer_;
  std::optional<Snapshots> snapshots_;
  std::vector<NetDefinition> test_definitions_;
  std::vector<Tester> testers_;
  std::vector<std::vector<std::string>>
      unshared_;  // each test net's layers with weights of their own
  // A resumed run repeats its iteration's tests, so a snapshot holds the test nets as before them.
  std::optional<std::vector<NetProgress>> before_tests_;
  bool checked_ = false;
  bool stopping_ = false;
  int first_iteration_ = 0;
  int last_snapshot_ = -1;
  int displayed_iteration_ = 0;
  double oldest_closing_loss_ = 0;  // of the steps in the running mean at max_iter
  Clock::time_point displayed_at_;
  Clock::time_point reported_at_;
};

Solver::Solver(const std::string& file, SolverOptions options)
    : Solver(ReadSolver(file), std::move(options), file) {}

Solver::Solver(SolverParameter param, SolverOptions options, const std::string& file)
    : impl_(std::make_unique<Impl>(std::move(param), std::move(options), file)) {}

Solver::~Solver() = default;

bool Solver::Solve(const std::string& resume_file) {
  if (!resume_file.empty()) Restore(resume_file);
  return impl_->solve();
}

void Solver::Step(int iterations) { impl_->step(iterations); }
std::string Solver::Snapshot() { return impl_->snapshot(); }
void Solver::Restore(const std::string& state_file) { impl_->restore(state_file); }
const std::shared_ptr<Net>& Solver::net() const { return impl_->net; }
const std::vector<std::shared_ptr<Net>>& Solver::test_nets() const { return impl_->test_nets; }
int Solver::iter() const { return impl_->iteration; }
const SolverParameter& Solver::param() const { return impl_->param; }

}  // namespace caffeine
