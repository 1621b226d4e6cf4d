#include <cmath>

#include "caffeine/gradient_checker.hpp"
#include "support/devices.hpp"
#include "support/lone_layer.hpp"

namespace caffeine::test {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

std::string recurrent(const std::string& type, const std::string& more = "") {
  return "type: '" + type +
         "' recurrent_param { num_output: 3 weight_filler { type: 'gaussian' std: 0.5 } "
         "bias_filler { type: 'gaussian' } " +
         more + " }";
}

class Recurrent : public OnEachDevice {
 protected:
  static void check(const LoneLayer& lone) {
    const GradientReport report =
        GradientChecker(1e-5, 1e-7)
            .set_execution({device(), Precision::fp64})
            .CheckGradientExhaustive(lone.layer.get(), lone.bottom, lone.top);
    EXPECT_TRUE(report.passed()) << lone.layer->type() << ": " << report;
  }
};
INSTANTIATE_ON_EACH_DEVICE(Recurrent);

TEST_P(Recurrent, GradientsWithAStaticInput) {
  for (const char* type : {"LSTM", "RNN"}) {
    const LoneLayer lone(recurrent(type), {{3, 2, 2, 2}, {3, 2}, {2, 3}}, 1, DType::f64);
    lone.bottom[1]->set_data_values(Values{1, 0, 1, 0, 1, 0.5});
    check(lone);
  }
}

TEST_P(Recurrent, GradientsFromExposedStates) {
  for (const auto& [type, states] : {std::pair("LSTM", 2), std::pair("RNN", 1)}) {
    std::vector<Shape> shapes{{2, 2, 3}, {2, 2}};
    shapes.resize(2 + states, {1, 2, 3});
    const LoneLayer lone(recurrent(type, "expose_hidden: true"), shapes, 1 + states, DType::f64);
    lone.bottom[1]->set_data_values(Values{1, 0, 1, 1});
    check(lone);
  }
}

TEST_P(Recurrent, GradientsOfAUnit) {
  const LoneLayer lone("type: 'LSTMUnit'", {{1, 3, 2}, {1, 3, 8}, {1, 3}}, 2, DType::f64);
  lone.bottom[2]->set_data_values(Values{1, 0, 0.5});
  check(lone);
}

TEST_P(Recurrent, StepsOverSeveralPassesEqualOnePass) {
  for (const char* type : {"LSTM", "RNN"}) {
    const LoneLayer lone(recurrent(type), {{3, 1, 2}, {3, 1}});
    lone.bottom[1]->set_data_values(Values{0, 1, 1});
    lone.set_up(device());
    const Values x = lone.bottom[0]->data_values();
    const Values whole = lone.forward();
    lone.bottom[0]->Reshape({1, 1, 2});
    lone.bottom[1]->Reshape({1, 1});
    Values stepped;
    for (size_t t = 0; t < 3; ++t) {
      lone.bottom[0]->set_data_values(Values{x[2 * t], x[2 * t + 1]});
      lone.bottom[1]->set_data_values(Values{t == 0 ? 0.0 : 1.0});
      for (const double y : lone.forward()) stepped.push_back(y);
    }
    EXPECT_THAT(stepped, Pointwise(DoubleNear(1e-6), whole)) << type;
  }
}

TEST_P(Recurrent, ANewSequenceForgetsARuinedState) {
  const LoneLayer lone(recurrent("LSTM"), {{1, 1, 1}, {1, 1}});
  lone.bottom[1]->set_data_values(Values{0});
  lone.set_up(device());
  const Values x = lone.bottom[0]->data_values();
  const Values expected = lone.forward();
  lone.bottom[0]->set_data_values(Values{NAN});
  lone.forward();
  lone.bottom[0]->set_data_values(x);
  EXPECT_EQ(lone.forward(), expected);
}

TEST(RecurrentShapes, MistakesAreNamed) {
  EXPECT_ERROR(LoneLayer(recurrent("LSTM"), {{3, 2, 4}, {2, 3}}).set_up(), "expected 3x2");
  EXPECT_ERROR(LoneLayer(recurrent("RNN"), {{3, 2, 4}, {3, 2}, {3, 4}}).set_up(), "2 sequences");
  EXPECT_ERROR(LoneLayer("type: 'RNN'", {{3, 2, 4}, {3, 2}}).set_up(), "num_output is 0");
  EXPECT_ERROR(LoneLayer("type: 'LSTMUnit'", {{1, 2, 3}, {1, 2, 3}, {1, 2}}, 2).set_up(),
               "expected 1x2x12");
}

}  // namespace
}  // namespace caffeine::test
