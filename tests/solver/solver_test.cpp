#include "caffeine/solver.hpp"

#include <cmath>

#include "solver/solver_nets.hpp"
#include "support/devices.hpp"
#include "support/small_project.hpp"

namespace caffeine {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pointwise;

constexpr const char* kTested = "max_iter: 9 snapshot: 4 test_iter: 2 test_interval: 2 ";

class SolverTest : public test::OnEachDevice {
 protected:
  static SolverOptions options() {
    return {.execution = {.device = device(), .precision = Precision::fp32, .deterministic = true},
            .keep = std::vector<std::string>{}};
  }

  // Answers the n-th request with `action`.
  static SolverOptions acting_at(int n, SolverAction action) {
    SolverOptions acting = options();
    acting.requested_action = [=]() mutable { return --n == 0 ? action : SolverAction::none; };
    return acting;
  }

  // All that the last snapshot holds.
  std::string outcome() const {
    return project.read("run_iter_9.caffemodel") + project.read("run_iter_9.solverstate");
  }
  std::string unbroken_outcome(const std::string& solver) const {
    EXPECT_TRUE(Solver(solver, options()).Solve());
    std::string result = outcome();
    EXPECT_TRUE(std::filesystem::remove(project.path("run_iter_9.caffemodel")));
    return result;
  }

  test::SmallProject project;
};
INSTANTIATE_ON_EACH_DEVICE(SolverTest);

TEST_P(SolverTest, LearnsAndSharesWeightsWithTheTestNet) {
  project.edit_net("crop_size: 7 mirror: true", "");
  Solver solver(project.solver("test_iter: 1 test_interval: 1000"), options());
  solver.Step(100);
  EXPECT_EQ(solver.iter(), 100);
  Net& test_net = *solver.test_nets().at(0);
  test_net.Forward();
  EXPECT_EQ(test_net.blob_by_name("accuracy")->cpu_data()[0], 1);
}

TEST_P(SolverTest, ResumingEqualsNeverStopping) {
  for (const std::string extra :
       {"", "iter_size: 3 clip_gradients: 1", "type: 'AdamW' weight_decay: 0.1 warmup_iter: 6",
        "type: 'AdaDelta'"}) {
    const std::string solver = project.solver(kTested + extra);
    const std::string expected = unbroken_outcome(solver);
    SolverOptions reseeded = options();
    reseeded.execution.seed = 99;
    Solver(solver, reseeded).Solve(project.path("run_iter_4.solverstate"));
    EXPECT_TRUE(outcome() == expected) << extra;
  }
}

TEST_P(SolverTest, ResumingAfterAnInterruptedTestEqualsNeverStopping) {
  const std::string solver = project.solver(kTested);
  const std::string expected = unbroken_outcome(solver);
  // Two test batches, two steps, then the second batch of the test at iteration 2.
  EXPECT_FALSE(Solver(solver, acting_at(6, SolverAction::stop)).Solve());
  Solver(solver, options()).Solve(project.path("run_iter_2.solverstate"));
  EXPECT_TRUE(outcome() == expected);
}

TEST_P(SolverTest, TheSeedDecidesTheRun) {
  const std::string solver = project.solver(kTested);
  const std::string expected = unbroken_outcome(solver);
  EXPECT_TRUE(unbroken_outcome(solver) == expected);
  SolverOptions reseeded = options();
  reseeded.execution.seed = 99;
  Solver(solver, reseeded).Solve();
  EXPECT_FALSE(outcome() == expected);
}

TEST_P(SolverTest, IterSizeEqualsALargerBatch) {
  project.edit_net("crop_size: 7 mirror: true", "");
  project.edit_net("\"BatchNorm\"", "\"Sigmoid\"");
  project.edit_net("\"Dropout\"", "\"ReLU\"");
  const auto trained = [&](const char* fields) {
    Solver solver(project.solver(fields), options());
    solver.Step(5);
    return solver.net()->learnable_params()[0]->data_values();
  };
  const std::vector<double> whole = trained("weight_decay: 0.01");
  project.edit_net("batch_size: 4", "batch_size: 2");
  EXPECT_THAT(trained("weight_decay: 0.01 iter_size: 2"), Pointwise(DoubleNear(1e-5), whole));
}

TEST_P(SolverTest, ServesRequests) {
  const std::string solver = project.solver("max_iter: 9 snapshot_after_train: false");
  EXPECT_TRUE(Solver(solver, acting_at(2, SolverAction::snapshot)).Solve());
  EXPECT_FALSE(Solver(solver, acting_at(3, SolverAction::stop)).Solve());
  EXPECT_FALSE(Solver(solver, acting_at(4, SolverAction::snapshot_and_stop)).Solve());
  EXPECT_TRUE(project.has("run_iter_2.solverstate"));
  EXPECT_FALSE(project.has("run_iter_3.solverstate"));
  EXPECT_TRUE(project.has("run_iter_4.solverstate"));
  EXPECT_FALSE(project.has("run_iter_9.solverstate"));
}

TEST_P(SolverTest, FindsWeightsBesideAMovedState) {
  const std::string solver = project.solver("max_iter: 2");
  Solver(solver, options()).Solve();
  for (const std::string name : {"run_iter_2.caffemodel", "run_iter_2.solverstate"}) {
    project.write("moved/" + name, project.read(name));
    std::filesystem::remove(project.path(name));
  }
  Solver resumed(solver, options());
  resumed.Restore(project.path("moved/run_iter_2.solverstate"));
  EXPECT_EQ(resumed.iter(), 2);
}

TEST_P(SolverTest, RefusesTheStateOfAnotherNet) {
  const std::string solver = project.solver("max_iter: 1");
  Solver(solver, options()).Solve();
  project.edit_net("num_output: 3", "num_output: 5");
  EXPECT_ERROR(Solver(solver, options()).Restore(project.path("run_iter_1.solverstate")),
               "has shape 3x36; expected 5x36");
}

TEST_P(SolverTest, RefusesBeforeTheFirstIteration) {
  const auto expect_refusal = [&](const std::string& file, const char* reason) {
    Solver solver(file, options());
    EXPECT_ERROR(solver.Solve(), reason);
    EXPECT_EQ(solver.iter(), 0);
  };
  expect_refusal(project.solver("max_iter: 3", "not_there/run"), "not_there");
  project.edit_net("\"BatchNorm\"", "\"BatchNorm\" batch_norm_param { use_global_stats: true }");
  expect_refusal(project.solver("max_iter: 3"), "\"norm\" (BatchNorm): use_global_stats");
}

TEST_P(SolverTest, WritesNoSnapshotOfRuinedWeights) {
  Solver solver(project.solver("snapshot: 1"), options());
  solver.net()->layer_by_name("score")->blobs()[1]->mutable_cpu_data()[0] = NAN;
  EXPECT_ERROR(solver.Snapshot(), "\"score\" (InnerProduct): its weights are not finite");
  EXPECT_ERROR(solver.Step(1), "teration 0");
  EXPECT_FALSE(project.has("run_iter_0.caffemodel"));
  EXPECT_FALSE(project.has("run_iter_1.caffemodel"));
}

TEST_P(SolverTest, AFolderAsPrefixTakesTheSolversName) {
  Solver(project.solver("max_iter: 1", "."), options()).Solve();
  EXPECT_TRUE(project.has("solver_iter_1.caffemodel"));
}

TEST(SolverNets, OrdersTestNetsAndMergesStates) {
  const test::TempDir folder;
  const SolverParameter solver = ParseSolver(
      "net_param { name: 'shared' state { level: 1 stage: 'own' } } train_state { stage: 'more' } "
      "test_net_param { name: 'inline' } test_interval: 1 test_iter: [1, 1, 1] "
      "test_state {} test_state {} test_state { level: 2 } test_net: '" +
      folder.write("net", "name: 'file' layer { type: 'Input' }") + "'");
  const caffe::NetState train = train_net_of(solver, "").param.state();
  EXPECT_EQ(train.phase(), TRAIN);
  EXPECT_EQ(train.level(), 1);
  EXPECT_THAT(train.stage(), ElementsAre("own", "more"));
  std::vector<std::string> tests;
  for (const NetDefinition& net : test_nets_of(solver, "")) {
    EXPECT_EQ(net.param.state().phase(), TEST);
    tests.push_back(net.param.name() + std::to_string(net.param.state().level()));
  }
  EXPECT_THAT(tests, ElementsAre("inline0", "file0", "shared2"));
}

TEST(SolverNets, RefusesInconsistentFields) {
  EXPECT_ERROR(train_net_of(ParseSolver("net: 'a' train_net: 'b'"), ""), "2 of net");
  EXPECT_ERROR(test_nets_of(ParseSolver("train_net: 'a' test_net: 'b'"), ""),
               "test_iter is given 0");
  EXPECT_ERROR(test_nets_of(ParseSolver("net: 'a' test_iter: 1"), ""), "test_interval is 0");
}

}  // namespace
}  // namespace caffeine
