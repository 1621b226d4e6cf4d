#include <cmath>

#include "solver/snapshot.hpp"
#include "support/devices.hpp"
#include "support/nets.hpp"
#include "support/small_project.hpp"

namespace caffeine::test {
namespace {

using testing::DoubleNear;
using testing::Each;
using testing::Pointwise;

// Five weights that start at 2 and whose gradient is always 1.
class Rules : public OnEachDevice {
 protected:
  Values rates(const std::string& solver, int steps) const {
    Trainer trainer(*net, ParseSolver(solver));
    Values all;
    while (std::ssize(all) < steps) {
      trainer.step();
      all.push_back(trainer.progress().rate);
    }
    return all;
  }

  void SetUp() override {
    OnEachDevice::SetUp();
    if (IsSkipped()) return;
    net = make_net(R"(
        layer { name: "x" type: "Input" top: "x" input_param { shape { dim: 1 dim: 5 } } }
        layer { name: "y" type: "Bias" bottom: "x" top: "y" loss_weight: 1
                bias_param { filler { value: 2 } } })",
                   fused({device(), Precision::fp32}));
  }

  std::unique_ptr<Net> net;
};
INSTANTIATE_ON_EACH_DEVICE(Rules);

TEST_P(Rules, AdamWDecaysOutsideTheAverages) {
  rates("type: 'AdamW' lr_policy: 'fixed' base_lr: 0.1 momentum: 0.9 weight_decay: 0.5", 2);
  // A constant gradient makes Adam's own step the rate.
  const double expected = (2 * 0.95 - 0.1) * 0.95 - 0.1;
  EXPECT_THAT(net->learnable_params()[0]->data_values(), Each(DoubleNear(expected, 1e-5)));
}

TEST_P(Rules, CosineFallsToZeroAndStays) {
  EXPECT_THAT(rates("lr_policy: 'cosine' base_lr: 2 max_iter: 3", 5),
              Pointwise(DoubleNear(1e-6), Values{2, 1.5, 0.5, 0, 0}));
}

TEST_P(Rules, WarmUpHandsOverToThePolicy) {
  EXPECT_THAT(rates("lr_policy: 'multistep' base_lr: 4 gamma: 0.5 stepvalue: 4 warmup_iter: 3 "
                    "warmup_start_lr: 1",
                    5),
              Pointwise(DoubleNear(1e-6), Values{1, 2, 3, 4, 2}));
}

TEST_P(Rules, RefuseWhatTheyCannotHonour) {
  const auto start = [&](const std::string& fields) { rates("lr_policy: 'fixed' " + fields, 0); };
  EXPECT_ERROR(start("type: 'adam'"), "type is \"adam\"; expected one of SGD, Nesterov");
  EXPECT_ERROR(start("type: 'AdaGrad' momentum: 0.9"), "AdaGrad has none");
  EXPECT_ERROR(start("type: 'RMSProp' rms_decay: 1"), "rms_decay is 1");
  EXPECT_ERROR(start("type: 'Adam' momentum: 1"), "momentum is 1");
  EXPECT_ERROR(start("type: 'AdamW' momentum2: -0.5"), "momentum2 is -0.5");
  EXPECT_ERROR(start("type: 'AdaDelta' delta: -1"), "delta is -1");
  EXPECT_ERROR(start("weight_decay: nan"), "weight_decay is nan");
  EXPECT_ERROR(start("warmup_start_lr: 0.1"), "warmup_iter");
  EXPECT_ERROR(rates("lr_policy: 'cosine'", 0), "max_iter");
}

TEST(LatestSnapshot, HasTheHighestIterationOfItsOwnPrefix) {
  const SmallProject project;
  const std::string file = project.solver("");
  EXPECT_EQ(latest_snapshot(ReadSolver(file), file), std::nullopt);
  for (const char* name :
       {"run_iter_9.solverstate", "run_iter_10.solverstate", "run_iter_11.caffemodel",
        "run_iter_12.solverstate.old", "run2_iter_13.solverstate", "run_iter_.solverstate"}) {
    project.write(name, "");
  }
  EXPECT_EQ(latest_snapshot(ReadSolver(file), file), project.path("run_iter_10.solverstate"));
}

}  // namespace
}  // namespace caffeine::test
