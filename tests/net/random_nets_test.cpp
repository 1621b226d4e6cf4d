#include "net/random_net.hpp"
#include "support/devices.hpp"
#include "support/nets.hpp"

namespace caffeine::test {
namespace {

constexpr Execution kExact{.precision = Precision::fp64, .plan = PlanKind::reference};

class RandomNets : public OnEachDevice {
 protected:
  template <class Check>
  static void for_nets(int first_seed, int count, Check check) {
    for (int seed = first_seed; seed < first_seed + count; ++seed) {
      const std::string text = RandomNet(seed).text();
      SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + text);
      check([&](const NetOptions& options) {
        auto net = make_net(text, options);
        if (seed % 2 == 1) fuse_eagerly(*net);
        fill_inputs(*net);
        perturb_parameters(*net);
        return net;
      });
      if (HasFailure()) return;
    }
  }
};
INSTANTIATE_ON_EACH_DEVICE(RandomNets);

TEST_P(RandomNets, AgreeWithTheReferenceInLossAndEveryGradient) {
  for_nets(0, 60, [](const auto& make) {
    expect_conformant(pass_results(*make(fused({device(), Precision::fp32}))),
                      pass_results(*make({kExact})));
  });
}

TEST_P(RandomNets, ShowEveryBlobAndDiffWhenAllAreKept) {
  for_nets(100, 30, [](const auto& make) {
    expect_conformant(pass_results(*make({{device(), Precision::fp32}}), true),
                      pass_results(*make({kExact}), true));
  });
}

TEST_P(RandomNets, AgreeWithTheReferenceInTheWeightsAfterTraining) {
  for_nets(200, 30, [](const auto& make) {
    expect_conformant(trained_parameters(*make(fused({device(), Precision::fp32})), 3),
                      trained_parameters(*make({kExact}), 3));
  });
}

TEST_P(RandomNets, AgreeWithTheReferenceInInference) {
  for_nets(300, 30, [](const auto& make) {
    NetOptions options = fused({device(), Precision::fp32});
    options.forward_only = true;
    const auto tuned = make(options);
    const auto reference = make({kExact});
    for (int pass = 0; pass < 3; ++pass) {  // the third replays a graph
      tuned->Forward();
      reference->Forward();
      EXPECT_LE(conformance_error({tuned->loss()}, {reference->loss()}), 1);
    }
  });
}

// One net's error depends on a few ReLUs that rounding tips over, so the plans are compared in the
// mean. A fault in a single net would be far above that.
TEST_P(RandomNets, LoseNoMoreToRoundingThanTwiceWhatTheUnfusedPlanDoes) {
  for (const Precision precision : {Precision::bf16, Precision::fp16}) {
    if (precision == Precision::fp16 && !device().is_gpu()) continue;
    double tuned = 0;
    double unfused = 0;
    for_nets(400, 30, [&](const auto& make) {
      const auto exact = pass_results(*make({kExact}));
      const auto rounded = pass_results(*make(fused({device(), precision})));
      const double error = relative_error(all_gradients(rounded), all_gradients(exact));
      EXPECT_LT(relative_error(rounded.at("loss"), exact.at("loss")), 0.02);
      EXPECT_LT(error, 0.3);
      tuned += error;
      unfused += relative_error(
          all_gradients(pass_results(*make({{device(), precision, PlanKind::reference}}))),
          all_gradients(exact));
    });
    EXPECT_LT(tuned, 2 * unfused) << to_string(precision);
  }
}

TEST_P(RandomNets, TrainToTheSameBitsWhenDeterministic) {
  for_nets(500, 10, [](const auto& make) {
    const NetOptions options =
        fused({.device = device(), .precision = Precision::bf16, .deterministic = true});
    EXPECT_EQ(trained_parameters(*make(options), 4, "clip_gradients: 1"),
              trained_parameters(*make(options), 4, "clip_gradients: 1"));
  });
}

}  // namespace
}  // namespace caffeine::test
