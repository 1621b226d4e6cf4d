// Values, extremes and refusals of the less common layers that Caffe's reference results leave out.
#include <cmath>
#include <numeric>

#include "support/devices.hpp"
#include "support/lone_layer.hpp"

namespace caffeine::test {
namespace {

using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;
using testing::Pointwise;

class LayerValues : public OnEachDevice {
 protected:
  // Of the first top. Bottoms with no values given keep their normal ones.
  static Values output(const std::string& text, const std::vector<Shape>& shapes,
                       const std::vector<Values>& inputs) {
    const LoneLayer lone(text, shapes);
    for (size_t i = 0; i < inputs.size(); ++i) lone.bottom[i]->set_data_values(inputs[i]);
    lone.set_up(device());
    return lone.forward();
  }
};
INSTANTIATE_ON_EACH_DEVICE(LayerValues);

Values counting(int64_t count) {
  Values values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

TEST_P(LayerValues, OfClipAndSwish) {
  EXPECT_THAT(output("type: 'Clip' clip_param { min: -1 max: 2 }", {{4}}, {{-3, 0.5, 7, NAN}}),
              ElementsAre(-1, 0.5, 2, testing::IsNan()));
  EXPECT_THAT(output("type: 'Swish' swish_param { beta: 2 }", {{3}}, {{-200, 0.5, 200}}),
              Pointwise(DoubleNear(1e-6), {0.0, 0.5 / (1 + std::exp(-1.0)), 200.0}));
}

TEST_P(LayerValues, OfPermute) {
  EXPECT_THAT(output("type: 'Permute' permute_param { order: 2 }", {{2, 2, 3}}, {counting(12)}),
              ElementsAre(0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11));
}

TEST_P(LayerValues, OfPoolingThatRoundsDown) {
  EXPECT_THAT(output("type: 'Pooling' pooling_param { kernel_size: 3 stride: 2 ceil_mode: false }",
                     {{1, 1, 4, 4}}, {counting(16)}),
              ElementsAre(10));
}

TEST_P(LayerValues, OfASmoothedSoftmaxLoss) {
  // The probabilities are 1/4 and 3/4, and the targets 0.1 and 0.9.
  EXPECT_THAT(output("type: 'SoftmaxWithLoss' loss_param { label_smoothing: 0.2 }", {{1, 2}, {1}},
                     {{0, std::log(3)}, {1}}),
              ElementsAre(DoubleNear(-0.1 * std::log(0.25) - 0.9 * std::log(0.75), 1e-6)));
}

TEST_P(LayerValues, OfLongRowsLoseNothingToRounding) {
  constexpr int64_t kLong = 1'100'001;  // takes three rounds of sums
  Values rows(kLong, 0.1F);
  rows.resize(2 * kLong, 3);
  EXPECT_THAT(
      output("type: 'Reduction' reduction_param { operation: MEAN axis: 1 }", {{2, kLong}}, {rows}),
      ElementsAre(0.1F, 3));
  EXPECT_THAT(output("type: 'MVN'", {{1, 1, 49, 51}}, {Values(size_t{49} * 51, 123.4)}), Each(0));
}

TEST_P(LayerValues, OfArgMaxAmongManyTiesAndInfinities) {
  Values scores(100, -HUGE_VAL);
  scores[3] = scores[35] = scores[70] = 1;
  scores[8] = NAN;
  EXPECT_THAT(output("type: 'ArgMax' argmax_param { top_k: 6 }", {{1, 100}}, {scores}),
              ElementsAre(8, 70, 35, 3, 99, 98));
}

TEST_P(LayerValues, AnIndexOutOfRangeIsAnError) {
  const Values scores = counting(6);
  const char* message = "3 is out of range; with 3 classes, expected 0 to 2";
  for (const char* type : {"type: 'HingeLoss'", "type: 'MultinomialLogisticLoss'"})
    EXPECT_ERROR(output(type, {{2, 3}, {2}}, {scores, {0, 3}}), message);
  EXPECT_ERROR(output("type: 'InfogainLoss'", {{2, 3}, {2}, {3, 3}}, {scores, {0, 3}}), message);
  EXPECT_ERROR(output("type: 'BatchReindex'", {{3, 2}, {2}}, {scores, {0, 3}}), message);
  EXPECT_ERROR(output("type: 'Embed' embed_param { input_dim: 3 num_output: 2 }", {{2}}, {{0, -1}}),
               "-1 is out of range");
}

TEST_P(LayerValues, SilenceGivesAGradientOfZero) {
  const LoneLayer lone("type: 'Silence'", {{2, 3}}, 0);
  lone.set_up(device());
  lone.bottom[0]->set_diff_values(counting(6));
  lone.layer->Forward(lone.bottom, lone.top);
  lone.layer->Backward(lone.top, {true}, lone.bottom);
  EXPECT_THAT(lone.bottom[0]->diff_values(), Each(0));
}

TEST(LayerSettings, OfTheLessCommonLayersAreChecked) {
  struct Refusal {
    std::string text;
    std::vector<Shape> bottoms;
    std::string message;
    int tops = 1;
  };
  const Shape image{2, 4, 5, 5};
  const auto reshape = [](const std::string& fields) {
    return "type: 'Reshape' reshape_param { " + fields + " }";
  };
  const std::vector<Refusal> refusals{
      {reshape("shape { dim: [3, -1] }"), {image}, "200 values do not fit"},
      {reshape("shape { dim: [4611686018427387904, 4, 200] }"), {image}, "do not fit"},
      {reshape("shape { dim: [-1, -1] }"), {image}, "more than one dim of -1"},
      {reshape("shape { dim: [0, 0, 0] }"), {{2, 3}}, "copies axis 2"},
      {reshape("axis: 5"), {image}, "axis is 5"},
      {reshape("axis: 2 num_axes: 3"), {image}, "num_axes is 3; expected -1 to 2"},
      {"type: 'Flatten' flatten_param { axis: 3 end_axis: 1 }", {image}, "is before axis"},
      {"type: 'Permute' permute_param { order: [1, 1] }", {image}, "axis 1 twice"},
      {"type: 'Permute' permute_param { order: 4 }", {image}, "order names axis 4"},
      {"type: 'Slice'", {image}, "does not divide among 3 tops", 3},
      {"type: 'Slice' slice_param { slice_point: 4 }", {image}, "expected above 0 and below 4", 2},
      {"type: 'Slice' slice_param { slice_point: 1 }", {image}, "1 slice_point values for 3", 3},
      {"type: 'Crop' crop_param { offset: 1 }", {image, image}, "at offset 1 does not fit"},
      {"type: 'Crop' crop_param { offset: [0, 0, 0] }", {image, image}, "offset has 3 values"},
      {"type: 'Tile'", {image}, "tiles is 0"},
      {"type: 'Pooling' pooling_param { kernel_size: 2 ceil_mode: true round_mode: FLOOR }",
       {image},
       "disagree"},
      {"type: 'SPP' spp_param { pyramid_height: 4000000000 }", {image}, "does not fill 4 bins"},
      {"type: 'Clip'", {image}, "needs min and max"},
      {"type: 'Clip' clip_param { min: 1 max: 0 }", {image}, "min (1) is above max (0)"},
      {"type: 'Log' log_param { base: 1 }", {image}, "base is 1"},
      {"type: 'Exp' exp_param { base: -2 }", {image}, "base is -2"},
      {"type: 'ArgMax' argmax_param { axis: 1 top_k: 5 }", {image}, "top_k is 5; expected 1 to 4"},
      {"type: 'Embed' embed_param { input_dim: 20000000 num_output: 1 }", {{2}}, "only 2^24"},
      {"type: 'BatchReindex'", {image, {2, 1}}, "expected 1, a list of indices"},
      {"type: 'EuclideanLoss'", {image, {2, 4}}, "expected as many items, of as many values"},
      {"type: 'ContrastiveLoss'", {{2, 4}, {2, 4}, {3}}, "one for each pair"},
      {"type: 'HingeLoss'", {{2, 4}, {3}}, "one for each item"},
      {"type: 'HingeLoss' loss_param { label_smoothing: 0.1 }",
       {{2, 4}, {2}},
       "for SoftmaxWithLoss only"},
      {"type: 'SoftmaxWithLoss' loss_param { label_smoothing: 2 }",
       {{2, 4}, {2}},
       "expected 0 to 1"},
      {"type: 'InfogainLoss'", {{2, 4}, {2}}, "it needs its matrix"},
      {"type: 'InfogainLoss'", {{2, 4}, {2}, {3, 3}}, "expected 4 x 4"}};
  for (const Refusal& refusal : refusals)
    EXPECT_ERROR(LoneLayer(refusal.text, refusal.bottoms, refusal.tops).set_up(), refusal.message);
}

}  // namespace
}  // namespace caffeine::test
