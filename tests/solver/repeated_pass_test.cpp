// Filter, which has passes repeated, and the state that must survive that and a snapshot.
#include <numeric>

#include "caffeine/gradient_checker.hpp"
#include "caffeine/solver.hpp"
#include "support/devices.hpp"
#include "support/lone_layer.hpp"
#include "support/small_project.hpp"

namespace caffeine::test {
namespace {

using testing::DoubleNear;
using testing::Each;
using testing::Pointwise;

class Filtering : public OnEachDevice {
 protected:
  static Execution execution() {
    return {.device = device(), .precision = Precision::fp32, .deterministic = true};
  }
  std::unique_ptr<Solver> solver(const std::string& fields = "") const {
    return std::make_unique<Solver>(project.solver(fields),
                                    SolverOptions{execution(), std::vector<std::string>{}});
  }

  SmallProject project;
};
INSTANTIATE_ON_EACH_DEVICE(Filtering);

TEST_P(Filtering, Gradients) {
  const LoneLayer lone("type: 'Filter'", {{5, 2, 2}, {5}, {5, 1}}, 2, DType::f64);
  lone.bottom[2]->set_data_values(Values{0, 1, -2, 0, 1});
  const GradientReport report =
      GradientChecker(1e-5, 1e-7)
          .set_execution({device(), Precision::fp64})
          .CheckGradientExhaustive(lone.layer.get(), lone.bottom, lone.top);
  EXPECT_TRUE(report.passed()) << report;
  EXPECT_EQ(lone.top[0]->shape(), (Shape{3, 2, 2}));
}

TEST_P(Filtering, FollowsASelectorComputedInPlaceDownToNothing) {
  const auto net = make_net(R"(
      layer { name: "in" type: "Input" top: "x" input_param { shape { dim: 3 dim: 1 } } }
      layer { name: "shift" type: "Bias" bottom: "x" top: "x" bias_param { filler { value: 1 } } }
      layer { name: "keep" type: "ReLU" bottom: "x" top: "keep" }
      layer { name: "filter" type: "Filter" bottom: "x" bottom: "keep" top: "some" }
      layer { name: "y" type: "Scale" bottom: "some" top: "y" loss_weight: 1 })",
                            {execution()});
  const std::vector<std::pair<Values, Values>> cases{
      {{1, -5, 2}, {2, 3}}, {{-1, -2, -3}, {}}, {{0, 1, 2}, {1, 2, 3}}, {{-4, 6, 7}, {7, 8}}};
  for (const auto& [x, y] : cases) {
    net->input_blobs()[0]->set_data_values(x);
    net->ClearParamDiffs();
    const double sum = std::accumulate(y.begin(), y.end(), 0.0);
    EXPECT_EQ(net->ForwardBackward(), sum);
    EXPECT_EQ(net->blob_by_name("y")->shape(), (Shape{std::ssize(y), 1}));
    EXPECT_EQ(net->blob_by_name("y")->data_values(), y);
    EXPECT_THAT(net->learnable_params()[0]->diff_values(), Each(y.size()));
    EXPECT_THAT(net->learnable_params()[1]->diff_values(), Each(sum));
  }
}

// Each Filter repeats passes, which must see the same batch, dropout and statistics.
TEST_P(Filtering, OutALabelTrainsAsIgnoringItDoes) {
  const std::string net = project.read("net.prototxt");
  for (const auto& sizes :
       {std::pair("batch_size: 4", "iter_size: 1"), std::pair("batch_size: 1", "iter_size: 1"),
        std::pair("batch_size: 1", "iter_size: 2")}) {
    const auto trained = [&](const std::string& loss) {
      project.write("net.prototxt", net);
      project.edit_net("batch_size: 4", sizes.first);
      project.edit_net(R"("SoftmaxWithLoss" bottom: "score" bottom: "label")", loss);
      const auto run = solver(sizes.second);
      run->Step(7);
      Values all;
      for (const Blob* blob : run->net()->learnable_params())
        std::ranges::copy(blob->data_values(), std::back_inserter(all));
      return all;
    };
    const Values ignoring = trained(
        R"("SoftmaxWithLoss" bottom: "score" bottom: "label" loss_param { ignore_label: 0 })");
    const Values filtering = trained(R"("Filter" bottom: "score" bottom: "label" top: "s" }
        layer { type: "Filter" bottom: "label" bottom: "label" top: "l" }
        layer { type: "SoftmaxWithLoss" bottom: "s" bottom: "l")");
    EXPECT_THAT(filtering, Pointwise(DoubleNear(1e-4), ignoring)) << sizes.first;
  }
}

TEST_P(Filtering, ANetWhoseBatchesSelectDifferentlyCanBeProfiled) {
  project.edit_net(R"("SoftmaxWithLoss" bottom: "score" bottom: "label")",
                   R"("Filter" bottom: "score" bottom: "label" loss_weight: 1)");
  const auto net = make_net(project.read("net.prototxt"), fused(execution()));
  EXPECT_FALSE(net->Profile(3).steps.empty());
  net->Forward();
  EXPECT_THAT(net->progress().records_read, Each(8));
}

using CarriedState = Filtering;
INSTANTIATE_ON_EACH_DEVICE(CarriedState);

TEST_P(CarriedState, SurvivesASnapshot) {
  project.edit_net(R"(layer { name: "score" type: "InnerProduct" bottom: "pool")", R"(
      layer { type: "InnerProduct" bottom: "pool" top: "cont" param { lr_mult: 0 } param { lr_mult: 0 }
              inner_product_param { num_output: 4 bias_filler { value: 1 } } }
      layer { name: "lstm" type: "LSTM" bottom: "pool" bottom: "cont" top: "h"
              recurrent_param { num_output: 3 weight_filler { type: "xavier" } } }
      layer { name: "score" type: "InnerProduct" bottom: "h")");
  solver("max_iter: 4 snapshot: 2")->Solve();
  const std::string unbroken = project.read("run_iter_4.caffemodel");
  solver("max_iter: 4")->Solve(project.path("run_iter_2.solverstate"));
  EXPECT_TRUE(project.read("run_iter_4.caffemodel") == unbroken);
}

}  // namespace
}  // namespace caffeine::test
