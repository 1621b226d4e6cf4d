#include "support/conv_cases.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <optional>

#include "support/conv_check.hpp"

namespace caffeine::test {
namespace {

using namespace ops;

struct Case {
  ConvProvider provider;
  Target target;
  ConvPass pass;
  ConvSizes sizes;
};

std::vector<Case>& all_cases() {
  static std::vector<Case> cases;
  return cases;
}

std::vector<unsigned> extras_for(const Case& test) {
  // Providers see only pitches that are whole packs.
  if (test.sizes.channels % kChannelPack != 0 || test.sizes.filters % kChannelPack != 0) {
    return {kSliced, kSliced | (test.pass == ConvPass::weights ? 0 : kBias | kRelu)};
  }
  if (test.pass == ConvPass::weights) {
    if (test.target.storage() == DType::f32) return {0, kSliced};
    return {0, kSliced, kWideWeights};
  }
  if (test.pass == ConvPass::forward) {
    return {0,
            kSliced,
            kBias,
            kBias | kRelu,
            kMoments,
            kBias | kAddend | kRelu | kSliced,
            kInPlace,
            kBias | kMoments | kSliced,
            kBias | kRelu | kSigns,
            kBias | kAddend | kRelu | kSigns | kSliced};
  }
  return {0,
          kSliced,
          kInPlace,
          kGate,
          kGate | kSums,
          kGate | kSums | kAddend | kSliced,
          kOptionalMask | kSums | kPartner,
          kMask | kSums | kPartner | kAddend | kSliced,
          kBias | kRelu | kMoments};
}

std::vector<std::string> options_for(const Case& test, const ConvTask& task) {
  if (!test.provider.may_take(task)) return {};
  return test.provider.options(task, test.target);
}

class ConvCaseTest : public testing::Test {
 public:
  explicit ConvCaseTest(const Case& test) : case_(test) {}

  void TestBody() override {
    const DeviceScope scope(case_.target.device);
    for (const bool deterministic : {false, true}) {
      case_.target.deterministic = deterministic;
      for (const unsigned extras : extras_for(case_)) check_options(extras);
    }
    if (!reference_) GTEST_SKIP() << "not offered";
  }

 private:
  void check_options(unsigned extras) {
    const Target& target = case_.target;
    const ConvTask task = make_task(target, case_.pass, case_.sizes, extras);
    const std::vector<std::string> options = options_for(case_, task);
    if (options.empty()) return;
    if (!reference_) reference_ = reference_convolution(task, target);
    const ConvCheck check(task, target, *reference_);
    for (const std::string& option : options) {
      SCOPED_TRACE(fmt::format("option \"{}\" {}{}", option, name_of_extras(extras),
                               target.deterministic ? " deterministic" : ""));
      check.expect_correct([&](Program& program, const ConvTask& whole) {
        case_.provider.emit(program, whole, option);
      });
    }
  }

  Case case_;
  std::optional<ConvValues> reference_;
};

void add_case(const std::string& group, const Case& test) {
  all_cases().push_back(test);
  std::string suite =
      fmt::format("Conv_{}_{}", test.target.device.is_gpu() ? "gpu" : "cpu", test.provider.name);
  std::ranges::replace(suite, '-', '_');
  const std::string name = fmt::format("{}_{}_{}_{}", group, name_of(test.sizes),
                                       name_of(test.pass), to_string(test.target.precision));
  testing::RegisterTest(suite.c_str(), name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                        [test] { return new ConvCaseTest(test); });
}

std::vector<Target> targets() {
  std::vector<Target> targets{{Device::cpu(), Precision::fp32}, {Device::cpu(), Precision::bf16}};
  if (gpu_count() == 0) return targets;
  for (const auto each : {Precision::fp32, Precision::tf32, Precision::bf16, Precision::fp16}) {
    targets.push_back({Device::gpu(), each});
  }
  return targets;
}

}  // namespace

bool add_conv_cases(const std::string& group, const std::vector<ConvSizes>& sizes,
                    const std::string& only) {
  for (const Target& target : targets()) {
    for (const ConvProvider& provider : conv_providers(target.device)) {
      if (!only.empty() && only != provider.name) continue;
      for (const ConvSizes& each : sizes) {
        for (const ConvPass pass : {ConvPass::forward, ConvPass::data, ConvPass::weights}) {
          add_case(group, {provider, target, pass, each});
        }
      }
    }
  }
  return true;
}

bool has_conv_case(const ConvProvider& provider, Device device) {
  return std::ranges::any_of(all_cases(), [&](const Case& test) {
    return test.target.device == device && test.provider.name == provider.name &&
           std::ranges::any_of(extras_for(test), [&](unsigned extras) {
             const ConvTask task = make_task(test.target, test.pass, test.sizes, extras);
             return !options_for(test, task).empty();
           });
  });
}

}  // namespace caffeine::test
