// What Caffe's reference results cannot show: random layers, extremes and refusals.
#include <algorithm>
#include <cmath>

#include "support/devices.hpp"
#include "support/lone_layer.hpp"

namespace caffeine::test {
namespace {

using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;

class Layers : public OnEachDevice {};
INSTANTIATE_ON_EACH_DEVICE(Layers);

Values all_of_value(const Blob& blob, double value) { return Values(blob.count(), value); }

TEST_P(Layers, DropoutDropsItsShareAnewAtEachPassAndAsTheCpuDoes) {
  const auto two_passes = [](Device on) {
    const LoneLayer lone("type: 'Dropout' dropout_param { dropout_ratio: 0.75 }", {{10, 41, 7, 7}});
    lone.bottom[0]->set_data_values(all_of_value(*lone.bottom[0], 1));
    lone.set_up(on);
    return std::vector{lone.forward(), lone.forward()};
  };
  const std::vector<Values> passes = two_passes(device());
  EXPECT_THAT(passes[0], Each(testing::AnyOf(0, 4)));
  EXPECT_NEAR(std::ranges::count(passes[0], 0) / static_cast<double>(passes[0].size()), 0.75,
              0.012);
  EXPECT_NE(passes[0], passes[1]);
  EXPECT_EQ(passes, two_passes(Device::cpu()));
}

TEST_P(Layers, StochasticPoolingDrawsInProportionAndGivesTheExpectedValueInTest) {
  const std::string pooling = "type: 'Pooling' pooling_param { pool: STOCHASTIC kernel_size: 2 }";
  Values windows;
  for (int i = 0; i < 8000; ++i) windows.insert(windows.end(), {1, 0, 3, 4});
  const auto pooled = [&](const std::string& phase, Device on) {
    const LoneLayer lone(pooling + phase, {{80, 100, 2, 2}});
    lone.bottom[0]->set_data_values(windows);
    lone.set_up(on);
    return lone.forward();
  };
  const Values drawn = pooled("phase: TRAIN", device());
  for (const double value : {0, 1, 3, 4})
    EXPECT_NEAR(std::ranges::count(drawn, value) / 8000.0, value / 8, 0.02);
  EXPECT_EQ(drawn, pooled("phase: TRAIN", Device::cpu()));
  EXPECT_THAT(pooled("phase: TEST", device()), Each(DoubleNear(26.0 / 8, 1e-6)));
}

TEST_P(Layers, SigmoidLossIsExactAtHugeLogits) {
  const LoneLayer lone("type: 'SigmoidCrossEntropyLoss'", {{1, 4}, {1, 4}});
  lone.bottom[0]->set_data_values(Values{1e6, -1e6, 1e6, -1e6});
  lone.bottom[1]->set_data_values(Values{1, 0, 0, 1});
  lone.set_up(device());
  EXPECT_EQ(lone.layer->Forward(lone.bottom, lone.top), 2e6);
  lone.layer->Backward(lone.top, {true, false}, lone.bottom);
  EXPECT_THAT(lone.bottom[0]->diff_values(), ElementsAre(0, 0, 1, -1));
}

TEST_P(Layers, ALabelOutOfRangeIsAnErrorThatDoesNotLinger) {
  for (const char* type : {"type: 'SoftmaxWithLoss'", "type: 'Accuracy'"}) {
    const LoneLayer lone(type, {{2, 3}, {2}});
    lone.set_up(device());
    lone.bottom[1]->set_data_values(Values{0, 3});
    EXPECT_ERROR(lone.forward(), "label 3 is out of range; with 3 classes, expected 0 to 2");
    lone.bottom[1]->set_data_values(Values{NAN, 0});
    EXPECT_ERROR(lone.forward(), "label nan");
    lone.bottom[1]->set_data_values(Values{0, 2});
    EXPECT_TRUE(std::isfinite(lone.forward()[0]));
  }
}

TEST_P(Layers, AccuracyIsZeroWhenAllIsIgnoredOrNotANumber) {
  const LoneLayer lone("type: 'Accuracy' accuracy_param { ignore_label: 7 }", {{2, 2}, {2}});
  lone.set_up(device());
  lone.bottom[1]->set_data_values(Values{7, 7});
  EXPECT_THAT(lone.forward(), ElementsAre(0));
  lone.bottom[0]->set_data_values(Values{NAN, NAN, 1, NAN});
  lone.bottom[1]->set_data_values(Values{1, 0});
  EXPECT_THAT(lone.forward(), ElementsAre(0));
}

TEST_P(Layers, MaxPoolingPassesANanOnAndGivesZeroOutsideTheImage) {
  const LoneLayer lone("type: 'Pooling' pooling_param { kernel_h: 1 kernel_w: 2 stride: 3 }",
                       {{1, 1, 1, 6}});
  lone.bottom[0]->set_data_values(Values{NAN, 1, 9, -2, -3, 9});
  lone.set_up(device());
  EXPECT_THAT(lone.forward(), ElementsAre(testing::IsNan(), -2, 0));
}

TEST_P(Layers, WorkInPlaceOnTheirOwn) {
  for (const char* text : {"type: 'Power' power_param { power: 3 }", "type: 'BatchNorm'",
                           "type: 'PReLU'", "type: 'Softmax'"}) {
    const auto results = [&](bool in_place) {
      LoneLayer lone(text, {{3, 4, 2}});
      if (in_place) lone.top = lone.bottom;
      lone.set_up(device());
      const Values output = lone.forward();
      lone.top[0]->set_diff_values(normal_values(24, 9));
      lone.layer->Backward(lone.top, {true}, lone.bottom);
      return std::map<std::string, Values>{{"y", output}, {"dx", lone.bottom[0]->diff_values()}};
    };
    expect_conformant(results(true), results(false));
  }
}

TEST(LayerSettings, ThatCannotWorkAreRefusedWithWhatWasFoundAndExpected) {
  const Shape image{2, 4, 5, 5};
  const std::vector<std::tuple<std::string, std::vector<Shape>, std::string>> refusals{
      {"type: 'Convolutoin'", {}, "the nearest known one is \"Convolution\""},
      {"type: 'ReLU'", {image, image}, "it has 2 bottoms; expected 1"},
      {"type: 'ReLU' param {}", {image}, "1 param entries, but only 0 parameters"},
      {"type: 'ReLU' loss_weight: [1, 2]", {image}, "2 loss_weight values for 1 tops"},
      {"type: 'ReLU'", {{0, 3}}, "bottom 0 is empty"},
      {"type: 'Convolution' convolution_param { num_output: 3 }",
       {image},
       "kernel_size is missing"},
      {"type: 'Convolution' convolution_param { kernel_size: 1 }",
       {image},
       "num_output is missing"},
      {"type: 'Convolution' convolution_param { num_output: 3 kernel_size: 1 group: 3 }",
       {image},
       "group (3) must divide the 4 channels"},
      {"type: 'Convolution' convolution_param { num_output: 3 kernel_size: 7 }",
       {image},
       "the kernel spans 7"},
      {"type: 'Convolution' convolution_param { num_output: 3 kernel_size: 1 stride: 0 }",
       {image},
       "stride is 0; expected 1"},
      {"type: 'Convolution' convolution_param { num_output: 3 kernel_h: 1 }",
       {image},
       "give both kernel_h and kernel_w"},
      {"type: 'Convolution' convolution_param { num_output: 3 kernel_size: [1, 1, 1] }",
       {image},
       "kernel_size has 3 values"},
      {"type: 'Pooling' pooling_param { kernel_size: 2 pad: 2 }",
       {image},
       "pad (2) must be smaller than the kernel (2)"},
      {"type: 'Pooling' pooling_param { kernel_size: 2 global_pooling: true }",
       {image},
       "global_pooling takes no kernel"},
      {"type: 'Pooling' pooling_param { kernel_size: 2 }", {{2, 4}}, "expected 4 axes"},
      {"type: 'LRN' lrn_param { local_size: 4 }",
       {image},
       "local_size is 4; expected an odd number"},
      {"type: 'Dropout' dropout_param { dropout_ratio: 1 }", {image}, "dropout_ratio is 1"},
      {"type: 'Eltwise'", {image, {2, 4}}, "bottom 1 has shape 2x4, but bottom 0 has 2x4x5x5"},
      {"type: 'Concat'", {image, {2, 4, 5, 6}}, "may differ only on axis 1"},
      {"type: 'Scale'", {image, {5}}, "expected 4"},
      {"type: 'SoftmaxWithLoss'", {{2, 4}, {3}}, "bottom 1 has 3 labels"},
      {"type: 'Accuracy' accuracy_param { top_k: 5 }",
       {{2, 4}, {2}},
       "top_k is 5; expected 1 to 4"}};
  for (const auto& refusal : refusals) {
    EXPECT_ERROR(LoneLayer(std::get<0>(refusal), std::get<1>(refusal)).set_up(),
                 std::get<2>(refusal));
  }
}

}  // namespace
}  // namespace caffeine::test
