#include "support/devices.hpp"
#include "support/nets.hpp"

namespace caffeine::test {
namespace {

class BenchmarkNets : public testing::TestWithParam<std::tuple<std::string, Device>> {};

// Deep nets amplify rounding, so the tuned plan's gradients may be twice as far from float64 as the
// reference plan's are at the same precision.
TEST_P(BenchmarkNets, AgreeBetweenThePlans) {
  const auto& [name, device] = GetParam();
  if (device.is_gpu()) {
    SKIP_WITHOUT_GPU();
  }
  NetDefinition definition = ReadNet(source_path("benchmarks/nets/" + name + ".prototxt"));
  definition.param.mutable_state()->set_phase(TRAIN);
  auto& shapes = *definition.param.mutable_layer(0)->mutable_input_param()->mutable_shape();
  const int64_t side = shapes[0].dim(2);
  for (auto& shape : shapes) shape.set_dim(0, device.is_gpu() || side < 100 ? 8 : 2);
  for (const int axis : {2, 3})
    shapes[0].set_dim(axis, device.is_gpu() || side < 100 ? side : side - 128);

  const auto make = [&, on = device](Precision precision, PlanKind plan) {
    auto net = std::make_unique<Net>(definition, fused({on, precision, plan, false, 11}));
    fill_inputs(*net);
    return net;
  };
  const auto exact = pass_results(*make(Precision::fp64, PlanKind::reference));
  const Values gradients = all_gradients(exact);
  using Tolerances = std::vector<std::pair<Precision, double>>;  // of the loss
  for (const auto& [precision, tolerance] :
       device.is_gpu()
           ? Tolerances{{Precision::fp32, 1e-4}, {Precision::tf32, 5e-3}, {Precision::bf16, 4e-2}}
           : Tolerances{{Precision::fp32, 1e-4}}) {
    SCOPED_TRACE(to_string(precision));
    const double unfused = relative_error(
        all_gradients(pass_results(*make(precision, PlanKind::reference))), gradients);
    const auto net = make(precision, PlanKind::tuned);
    const auto tuned = pass_results(*net);
    const double error = relative_error(all_gradients(tuned), gradients);
    std::cout << name << " " << to_string(precision) << ": gradient error " << error << " tuned, "
              << unfused << " reference\n";
    EXPECT_LT(relative_error(tuned.at("loss"), exact.at("loss")), tolerance);
    EXPECT_LT(error, std::max(2 * unfused, 1e-4));
  }
}

INSTANTIATE_TEST_SUITE_P(, BenchmarkNets,
                         testing::Combine(testing::Values("lenet", "cifar_quick", "alexnet",
                                                          "googlenet", "mobilenet", "resnet50",
                                                          "vgg16"),
                                          testing::Values(Device::cpu(), Device::gpu())),
                         [](const auto& run) {
                           return std::get<0>(run.param) +
                                  (std::get<1>(run.param).is_gpu() ? "_gpu" : "_cpu");
                         });

}  // namespace
}  // namespace caffeine::test
