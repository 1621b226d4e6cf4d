// Classes of mistakes that the files of tests/pitfalls do not reach.
#include <thread>

#include "caffeine/solver.hpp"
#include "solver/tester.hpp"
#include "support/devices.hpp"
#include "support/nets.hpp"
#include "support/small_project.hpp"

namespace caffeine::test {
namespace {

class Pitfalls : public OnEachDevice {
 protected:
  static NetOptions options() {
    return fused({.device = device(), .precision = Precision::fp32, .seed = 3});
  }
  std::string test_net() const { return "state { phase: TEST }" + project.read("net.prototxt"); }

  SmallProject project;
};
INSTANTIATE_ON_EACH_DEVICE(Pitfalls);

TEST_P(Pitfalls, ScoringEachRecordOnceGivesOneResultAtAnyBatchSize) {
  project.edit_net("mirror: true", "");
  Solver trained(project.solver("test_each_record_once: true test_interval: 2"),
                 {options().execution});
  trained.Step(5);
  ASSERT_EQ(trained.test_nets().size(), 1);
  const auto loss = [&](int batch_size) {
    NetDefinition definition = ParseNet(test_net());
    set_batch(definition.param, batch_size);
    Net net(definition, options());
    net.ShareTrainedLayersWith(*trained.net());
    net.Forward();  // the test must not start from here
    Tester tester(net, definition, options());
    for (int batch = 0; batch < tester.batches(); ++batch) tester.run_batch(batch);
    return tester.means().loss();
  };
  const double whole = loss(11);
  for (const int batch_size : {1, 4, 20}) EXPECT_NEAR(loss(batch_size), whole, 1e-4 * whole);
}

TEST_P(Pitfalls, NetsInSeveralThreadsShareOneCopyOfTheWeights) {
  const auto outcome = [](Net& net) {
    for (int pass = 0; pass < 4; ++pass) net.Forward();
    return net.loss();
  };
  project.edit_net("\"BatchNorm\"", "\"Sigmoid\"");
  const double expected = outcome(*make_net(test_net(), options()));
  const auto owner = make_net(test_net(), options());
  std::vector<std::unique_ptr<Net>> nets(3);
  for (auto& net : nets) {
    net = make_net(test_net(), options());
    net->ShareTrainedLayersWith(*owner);
  }
  std::vector<std::jthread> threads;
  threads.reserve(nets.size());
  for (auto& net : nets) threads.emplace_back([&] { EXPECT_NEAR(outcome(*net), expected, 1e-5); });
}

TEST_P(Pitfalls, AParameterThatDoesNotFitIsNamed) {
  const std::string net = R"(
      layer { name: "in" type: "Input" top: "x" input_param { shape { dim: [1, 4000000] } } }
      layer { name: "wide" type: "InnerProduct" bottom: "x" top: "y"
              inner_product_param { num_output: 4000000 weight_filler { type: "xavier" } } })";
  EXPECT_THAT([&] { make_net(net, options()); },
              testing::ThrowsMessage<OutOfMemory>(
                  testing::ContainsRegex("\"wide\".*parameter 0.*64000000000000 bytes")));
}

TEST_P(Pitfalls, AModelTooLargeToSaveIsRefusedBeforeTraining) {
  // Layers that share 16 MiB are each saved in full.
  std::string net = "layer { type: 'Input' top: 'x' input_param { shape { dim: [1, 2048] } } }";
  for (int i = 0; i < 128; ++i) {
    net +=
        "layer { type: 'InnerProduct' bottom: 'x' top: 'x' param { name: 'w' } "
        "inner_product_param { num_output: 2048 bias_term: false } }";
  }
  project.write("net.prototxt", net);
  Solver solver(project.solver("max_iter: 1"), {options().execution});
  EXPECT_ERROR(solver.Solve(), "a snapshot would take 2.00 GiB");
  EXPECT_EQ(solver.iter(), 0);
}

}  // namespace
}  // namespace caffeine::test
