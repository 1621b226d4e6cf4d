#include <numeric>

#include "net/short_net.hpp"
#include "support/devices.hpp"

namespace caffeine::test {
namespace {

using testing::HasSubstr;
using testing::Not;

struct Pattern {
  std::string name;
  std::string shown;  // in the plan
  std::string body;
  std::string image = "13, 14";
  bool eager = false;
};

std::string normalized(char blob, bool relu) {
  return fmt::format("BatchNorm {0}>{0} \nScale {0}>{0} scale_param {{ bias_term: true }}\n",
                     blob) +
         (relu ? fmt::format("ReLU {0}>{0} \n", blob) : "");
}

std::string pointwise(const char* wiring, int channels) {
  return fmt::format("Convolution {} num_output: {} kernel_size: 1 bias_term: false\n", wiring,
                     channels);
}

std::string depthwise(const char* wiring, int channels, const char* settings) {
  return fmt::format("Convolution {0} num_output: {1} group: {1} kernel_size: 3 {2}\n", wiring,
                     channels, settings);
}

std::string between_normalizations(int channels, const char* settings, bool relu) {
  return pointwise("x>a", channels) + normalized('a', relu) + depthwise("a>y", channels, settings) +
         normalized('y', relu);
}

std::vector<Pattern> patterns() {
  const std::string both = "shift + ReLU + depthwise convolution + batch norm";
  const std::string linear = "shift + depthwise convolution + batch norm";
  const std::string only_after = ": depthwise convolution + batch norm";
  return {
      {"Stride1", both, between_normalizations(24, "pad: 1 bias_term: false", true)},
      {"Stride2", both, between_normalizations(24, "pad: 1 stride: 2 bias_term: false", true)},
      {"BiasAndOddChannels", both, between_normalizations(13, "pad_h: 0 pad_w: 2", true)},
      {"Stride2EvenPadding", both, between_normalizations(136, "pad_h: 0 pad_w: 2 stride: 2", true),
       "8, 5"},
      // Among so many values some would be within rounding of 0, so these have no ReLU.
      {"LongStrips", linear, between_normalizations(40, "pad: 1", false), "67, 59"},
      {"LongStripsStride2", linear, between_normalizations(40, "pad: 1 stride: 2", false),
       "91, 90"},
      {"BareBatchNorms", "batch norm + depthwise convolution + batch norm",
       pointwise("x>a", 16) + "BatchNorm a>a \n" + depthwise("a>y", 16, "") + "BatchNorm y>y \n"},
      {"AfterGate", only_after,
       "Convolution x>a num_output: 16 kernel_size: 3\nReLU a>a \n" +
           depthwise("a>y", 16, "pad: 1 stride: 2") + normalized('y', true)},
      {"AfterMask", only_after, between_normalizations(24, "pad: 1", true), "13, 14", true},
      {"Residual", only_after + " + scale + shift + add + ReLU",
       pointwise("x>a", 16) + normalized('a', true) + depthwise("a>b", 16, "pad: 1") +
           normalized('b', false) + "Eltwise ab>y \nReLU y>y \n"},
      {"InsideConcats", only_after,
       pointwise("x>a", 16) + pointwise("x>b", 8) + depthwise("a>c", 16, "pad: 1") +
           normalized('c', true) + "Concat bc>y \n"},
      {"Chain", both,
       pointwise("x>a", 16) + normalized('a', true) + depthwise("a>b", 16, "pad: 1") +
           normalized('b', true) + depthwise("b>y", 16, "stride: 2") + normalized('y', true)}};
}

class NormalizedDepthwise : public testing::TestWithParam<Pattern> {
 protected:
  void SetUp() override { SKIP_WITHOUT_GPU(); }

  static std::unique_ptr<Net> make(const NetOptions& options) {
    return filled_net(net_of(GetParam().body, 8, GetParam().image), options);
  }
  static std::unique_ptr<Net> exact() {
    return make({{.precision = Precision::fp64, .plan = PlanKind::reference}});
  }
  static std::unique_ptr<Net> tuned(Precision precision) {
    auto net = make(fused({Device::gpu(), precision}));
    if (GetParam().eager) fuse_eagerly(*net);
    EXPECT_THAT(net->DescribePlan().text, HasSubstr(GetParam().shown));
    return net;
  }
};

TEST_P(NormalizedDepthwise, AgreesWithFloat64) {
  const auto got = tuned(Precision::fp32);
  const auto want = exact();
  expect_conformant(pass_results(*got), pass_results(*want));
  expect_conformant(trained_parameters(*got, 3), trained_parameters(*want, 3));
}

// One value that rounding takes across a ReLU's threshold outweighs all other errors of a pass, so
// with a ReLU it takes many passes to compare two plans.
TEST_P(NormalizedDepthwise, LosesNoMoreToRoundingThanTwiceWhatTheUnfusedPlanDoes) {
  const int passes = GetParam().body.find("ReLU") == std::string::npos ? 1 : 32;
  const auto gradients = [&](const std::unique_ptr<Net>& net) {
    std::vector<Values> all;
    for (int seed = 1; seed <= passes; ++seed) {
      fill_inputs(*net, seed);
      all.push_back(all_gradients(pass_results(*net)));
    }
    return all;
  };
  const std::vector<Values> want = gradients(exact());
  const auto error = [&](const std::unique_ptr<Net>& net) {
    const std::vector<Values> got = gradients(net);
    return std::inner_product(got.begin(), got.end(), want.begin(), 0.0, std::plus(),
                              relative_error) /
           passes;
  };
  for (const Precision precision : {Precision::bf16, Precision::fp16}) {
    const double fused_error = error(tuned(precision));
    const double unfused_error = error(make({{Device::gpu(), precision, PlanKind::reference}}));
    RecordProperty(to_string(precision),
                   fmt::format("{:.3g} against {:.3g}", fused_error, unfused_error));
    EXPECT_LT(fused_error, 2 * unfused_error) << to_string(precision);
  }
}

INSTANTIATE_TEST_SUITE_P(, NormalizedDepthwise, testing::ValuesIn(patterns()),
                         [](const auto& run) { return run.param.name; });

TEST(NormalizedDepthwisePlan, SparesKeptBlobsAndDeterministicRuns) {
  SKIP_WITHOUT_GPU();
  const std::string text = net_of(between_normalizations(16, "pad: 1", true));
  const auto plan = [&](const NetOptions& options) {
    return make_net(text, options)->DescribePlan().text;
  };
  EXPECT_THAT(plan({{Device::gpu()}, {{"a"}}}), HasSubstr(": depthwise convolution"));
  EXPECT_THAT(plan(fused({.device = Device::gpu(), .deterministic = true})),
              Not(HasSubstr("depthwise convolution")));
}

}  // namespace
}  // namespace caffeine::test
