#include <algorithm>
#include <numeric>
#include <set>

#include "caffeine/gradient_checker.hpp"
#include "support/devices.hpp"
#include "support/lone_layer.hpp"

namespace caffeine::test {
namespace {

// What the bottoms hold. `apart` values are far from 0 and from each other, as kinks need.
enum class Inputs { normal, apart, positive, labels, targets, probabilities };

struct Case {
  std::string name;
  std::string type;
  std::string settings;
  std::vector<Shape> bottoms;
  Inputs inputs = Inputs::normal;
  int tops = 1;
  bool eltwise = false;
  double known_error = 0;  // of a gradient that Caffe defines as an approximation
};

std::string convolution(const std::string& fields) {
  return "convolution_param { weight_filler { type: 'gaussian' } bias_filler { type: 'gaussian' "
         "} " +
         fields + " }";
}

std::string inner_product(const std::string& fields) {
  return "inner_product_param { num_output: 3 weight_filler { type: 'gaussian' } " + fields + " }";
}

std::string scale(const std::string& fields) {
  return "scale_param { filler { type: 'gaussian' } " + fields + " }";
}
std::string pooling(const std::string& fields) { return "pooling_param { " + fields + " }"; }

const std::vector<Case>& cases() {
  static const Shape image{2, 2, 4, 5};
  static const Shape small{2, 3, 2, 2};
  static const std::vector<Case> all{
      {"Convolution",
       "Convolution",
       convolution("num_output: 3 kernel_size: 3 stride: 2 pad: 1"),
       {image}},
      {"ConvolutionPointwise", "Convolution", convolution("num_output: 2 kernel_size: 1"), {small}},
      {"ConvolutionGroupedDilated",
       "Convolution",
       convolution("num_output: 4 kernel_size: 2 dilation: 2 group: 2"),
       {image}},
      {"Convolution3d",
       "Convolution",
       convolution("num_output: 2 kernel_size: [2, 1, 2] pad: [0, 0, 1]"),
       {{1, 2, 3, 2, 2}}},
      {"ConvolutionAxis2",
       "Convolution",
       convolution("num_output: 2 kernel_size: 3 axis: 2"),
       {{2, 2, 2, 4}}},
      {"ConvolutionTwoBottoms",
       "Convolution",
       convolution("num_output: 2 kernel_size: 2"),
       {small, small},
       Inputs::normal,
       2},
      {"Deconvolution",
       "Deconvolution",
       convolution("num_output: 2 kernel_size: 3 stride: 2 pad: 1"),
       {small}},
      {"DeconvolutionGrouped",
       "Deconvolution",
       convolution("num_output: 3 kernel_size: 2 group: 3"),
       {small}},
      {"Deconvolution3d",
       "Deconvolution",
       convolution("num_output: 2 kernel_size: 2"),
       {{1, 2, 2, 1, 2}}},
      {"InnerProduct", "InnerProduct", inner_product(""), {small}},
      {"InnerProductTransposed", "InnerProduct", inner_product("transpose: true axis: 2"), {small}},
      {"MaxPool", "Pooling", pooling("kernel_size: 3 stride: 2 pad: 1"), {image}, Inputs::apart},
      {"MaxPoolWithMask", "Pooling", pooling("kernel_size: 2"), {image}, Inputs::apart, 2},
      {"AveragePool", "Pooling", pooling("pool: AVE kernel_size: 3 stride: 2 pad: 1"), {image}},
      {"GlobalPool", "Pooling", pooling("pool: AVE global_pooling: true"), {image}},
      {"StochasticPool",
       "Pooling",
       pooling("pool: STOCHASTIC kernel_size: 2 stride: 2"),
       {{1, 2, 4, 4}},
       Inputs::positive},
      {"StochasticPoolInTest",
       "Pooling",
       "phase: TEST " + pooling("pool: STOCHASTIC kernel_size: 3 stride: 2"),
       {image},
       Inputs::positive},
      {"PRelu", "PReLU", "prelu_param { filler { type: 'gaussian' } }", {small}, Inputs::apart},
      {"PReluShared", "PReLU", "prelu_param { channel_shared: true }", {small}, Inputs::apart},
      {"Relu", "ReLU", "", {small}, Inputs::apart, 1, true},
      {"LeakyRelu", "ReLU", "relu_param { negative_slope: -0.3 }", {small}, Inputs::apart, 1, true},
      {"Sigmoid", "Sigmoid", "", {small}, Inputs::normal, 1, true},
      {"Tanh", "TanH", "", {small}, Inputs::normal, 1, true},
      {"Power",
       "Power",
       "power_param { power: 0.7 scale: 2 shift: 0.5 }",
       {small},
       Inputs::positive,
       1,
       true},
      {"Cube", "Power", "power_param { power: 3 }", {small}, Inputs::normal, 1, true},
      {"Dropout", "Dropout", "", {small}, Inputs::normal, 1, true},
      {"DropoutInTest", "Dropout", "phase: TEST", {small}, Inputs::normal, 1, true},
      {"Softmax", "Softmax", "", {small}},
      {"SoftmaxLastAxis", "Softmax", "softmax_param { axis: -1 }", {{2, 2, 5}}},
      {"SoftmaxLoss",
       "SoftmaxWithLoss",
       "loss_param { ignore_label: 1 }",
       {small, {2, 2, 2}},
       Inputs::labels},
      {"SoftmaxLossWithProbabilities",
       "SoftmaxWithLoss",
       "softmax_param { axis: 2 }",
       {{2, 2, 3}, {2, 2}},
       Inputs::labels,
       2},
      {"SigmoidLoss", "SigmoidCrossEntropyLoss", "", {small, small}, Inputs::targets},
      {"SigmoidLossIgnoring",
       "SigmoidCrossEntropyLoss",
       "loss_param { ignore_label: 2 normalization: VALID }",
       {small, small},
       Inputs::labels},
      {"Sum",
       "Eltwise",
       "eltwise_param { coeff: [1, -0.5, 2] }",
       {small, small, small},
       Inputs::normal,
       1,
       true},
      {"Product",
       "Eltwise",
       "eltwise_param { operation: PROD }",
       {small, small, small},
       Inputs::normal,
       1,
       true},
      {"Maximum",
       "Eltwise",
       "eltwise_param { operation: MAX }",
       {small, small, small},
       Inputs::apart,
       1,
       true},
      {"Scale", "Scale", scale("bias_term: true"), {small}},
      {"ScaleToEnd", "Scale", scale("axis: 2 num_axes: -1 bias_term: true"), {small}},
      {"ScaleScalar", "Scale", scale("num_axes: 0"), {small}},
      {"ScaleByBottom", "Scale", scale("axis: 0 bias_term: true"), {small, {2, 3}}},
      {"Bias", "Bias", "", {small}},
      {"BiasByBottom", "Bias", "", {small, {3, 2}}},
      {"LrnAcross", "LRN", "lrn_param { local_size: 3 k: 2 }", {{1, 5, 2, 2}}},
      {"LrnWithin",
       "LRN",
       "lrn_param { local_size: 3 beta: 0.6 norm_region: WITHIN_CHANNEL }",
       {{1, 2, 3, 4}}},
      {"BatchNorm", "BatchNorm", "", {small}},
      {"BatchNormStored",
       "BatchNorm",
       "batch_norm_param { use_global_stats: true eps: 0.5 }",
       {small}},
      {"Split", "Split", "", {small}, Inputs::normal, 3, true},
      {"Concat", "Concat", "", {small, {2, 1, 2, 2}}},
      {"ConcatItems", "Concat", "concat_param { axis: 0 }", {small, {1, 3, 2, 2}}},
      {"AbsVal", "AbsVal", "", {small}, Inputs::apart, 1, true},
      {"Bnll", "BNLL", "", {small}, Inputs::normal, 1, true},
      {"Clip", "Clip", "clip_param { min: -0.5 max: 0.95 }", {small}, Inputs::apart, 1, true},
      {"Elu", "ELU", "elu_param { alpha: 0.4 }", {small}, Inputs::apart, 1, true},
      {"Exp",
       "Exp",
       "exp_param { base: 2 scale: 0.5 shift: -1 }",
       {small},
       Inputs::normal,
       1,
       true},
      {"Log",
       "Log",
       "log_param { base: 3 scale: 2 shift: 0.5 }",
       {small},
       Inputs::positive,
       1,
       true},
      {"Swish", "Swish", "swish_param { beta: 1.5 }", {small}, Inputs::normal, 1, true},
      {"Threshold", "Threshold", "", {small}, Inputs::apart, 1, true},
      {"SmoothedSoftmaxLoss",
       "SoftmaxWithLoss",
       "loss_param { label_smoothing: 0.2 ignore_label: 1 }",
       {small, {2, 2, 2}},
       Inputs::labels},
      {"HingeLoss", "HingeLoss", "", {small, {2}}, Inputs::labels},
      {"SquaredHingeLoss",
       "HingeLoss",
       "hinge_loss_param { norm: L2 }",
       {{4, 3}, {4}},
       Inputs::labels},
      {"MultinomialLoss", "MultinomialLogisticLoss", "", {{4, 3}, {4}}, Inputs::probabilities},
      {"InfogainLoss",
       "InfogainLoss",
       "loss_param { ignore_label: 1 }",
       {small, {2, 2, 2}, {3, 3}},
       Inputs::labels},
      {"InfogainLossWithProbabilities",
       "InfogainLoss",
       "infogain_loss_param { axis: 2 }",
       {{2, 2, 3}, {2, 2}, {3, 3}},
       Inputs::labels,
       2},
      {"Embed",
       "Embed",
       "embed_param { input_dim: 4 num_output: 3 weight_filler { type: 'gaussian' } }",
       {{2, 4}},
       Inputs::labels},
      {"BatchReindex", "BatchReindex", "", {{4, 2, 2}, {5}}, Inputs::labels},
      {"Im2col", "Im2col", "convolution_param { kernel_size: 2 stride: 2 pad: 1 }", {small}},
      {"Im2col3d",
       "Im2col",
       "convolution_param { kernel_size: [2, 1, 2] dilation: [2, 1, 1] axis: 0 }",
       {{2, 3, 2, 3}}},
      {"Spp", "SPP", "spp_param { pyramid_height: 2 }", {image}, Inputs::apart},
      {"AverageSpp", "SPP", "spp_param { pyramid_height: 2 pool: AVE }", {image}},
      {"Reshape", "Reshape", "reshape_param { shape { dim: [0, -1, 2] } }", {small}},
      {"Flatten", "Flatten", "", {small}},
      {"Permute", "Permute", "permute_param { order: [0, 2, 3, 1] }", {{2, 3, 2, 4}}},
      {"PermuteItems", "Permute", "permute_param { order: 2 }", {{2, 3, 4}}},
      {"Slice", "Slice", "slice_param { slice_point: 1 }", {small}, Inputs::normal, 2},
      {"SliceColumns", "Slice", "slice_param { axis: -1 }", {{2, 2, 6}}, Inputs::normal, 3},
      {"Crop", "Crop", "crop_param { axis: 1 offset: [1, 0, 2] }", {image, {1, 1, 2, 2}}},
      {"Tile", "Tile", "tile_param { tiles: 2 }", {small}},
      {"TileVector", "Tile", "tile_param { tiles: 3 axis: 0 }", {{4}}},
      {"TileRows", "Tile", "tile_param { tiles: 2 axis: 2 }", {small}},
      {"Parameter", "Parameter", "parameter_param { shape { dim: [2, 3] } }", {}},
      {"SumOfAll", "Reduction", "", {small}},
      {"Mean", "Reduction", "reduction_param { operation: MEAN axis: 1 coeff: -2 }", {small}},
      {"SumOfMagnitudes",
       "Reduction",
       "reduction_param { operation: ASUM axis: 2 }",
       {small},
       Inputs::apart},
      {"SumOfSquares", "Reduction", "reduction_param { operation: SUMSQ axis: -1 }", {small}},
      {"Mvn", "MVN", "", {image}},
      {"MvnLargeEps", "MVN", "mvn_param { across_channels: true eps: 0.5 }", {small}},
      {"MvnMeanOnly", "MVN", "mvn_param { normalize_variance: false }", {small}},
      {"EuclideanLoss", "EuclideanLoss", "", {small, {2, 12}}},
      {"ContrastiveLossLegacy",
       "ContrastiveLoss",
       "contrastive_loss_param { margin: 9 legacy_version: true }",
       {{9, 3}, {9, 3}, {9}},
       Inputs::labels},
      {"ContrastiveLoss",
       "ContrastiveLoss",
       "contrastive_loss_param { margin: 3 }",
       {{9, 3}, {9, 3}, {9}},
       Inputs::labels,
       1,
       false,
       1e-4}};
  return all;
}

void fill(const Case& test, const Blobs& bottom) {
  std::mt19937 random(3);
  int64_t label_bottom = test.type == "InfogainLoss" ? 1 : std::ssize(bottom) - 1;
  if (test.inputs != Inputs::labels && test.inputs != Inputs::probabilities) label_bottom = -1;
  for (int index = 0; index < std::ssize(bottom); ++index) {
    Values values = bottom[index]->data_values();
    for (int i = 0; i < std::ssize(values); ++i) {
      if (test.inputs == Inputs::apart)
        values[i] = (i % 2 == 0 ? 1 : -1) * (0.1 + 0.09 * i + 0.03 * index);
      if (test.inputs == Inputs::positive) values[i] = 0.5 + std::abs(values[i]);
      if (test.inputs == Inputs::probabilities) values[i] = 0.3 + 0.02 * i;
      if (index == label_bottom) values[i] = i % 3;
      if (test.inputs == Inputs::targets && index == 1) values[i] = i % 5 / 4.0;
    }
    std::ranges::shuffle(values, random);
    bottom[index]->set_data_values(values);
  }
}

class Gradients : public testing::TestWithParam<std::tuple<Case, Device, Precision>> {};

TEST_P(Gradients, MatchFiniteDifferences) {
  const auto& [test, device, precision] = GetParam();
  if (device.is_gpu()) {
    SKIP_WITHOUT_GPU();
  }
  const bool doubles = precision == Precision::fp64;
  const LoneLayer lone("type: '" + test.type + "' " + test.settings, test.bottoms, test.tops,
                       doubles ? DType::f64 : DType::f32);
  fill(test, lone.bottom);
  GradientChecker checker(doubles ? 1e-5 : 4e-3, std::max(doubles ? 1e-7 : 2e-3, test.known_error));
  checker.set_execution({device, precision});
  Layer* layer = lone.layer.get();
  const GradientReport report =
      test.eltwise ? checker.CheckGradientEltwise(layer, lone.bottom, lone.top)
      : doubles    ? checker.CheckGradientExhaustive(layer, lone.bottom, lone.top)
                   : checker.CheckGradient(layer, lone.bottom, lone.top);
  EXPECT_TRUE(report.passed()) << report;
}

INSTANTIATE_TEST_SUITE_P(, Gradients,
                         testing::Combine(testing::ValuesIn(cases()),
                                          testing::Values(Device::cpu(), Device::gpu()),
                                          testing::Values(Precision::fp64, Precision::fp32)),
                         [](const auto& run) {
                           return std::get<0>(run.param).name + "_" +
                                  to_string(std::get<2>(run.param)) +
                                  (std::get<1>(run.param).is_gpu() ? "_gpu" : "_cpu");
                         });

TEST(GradientCases, CoverEveryBuiltInLayerThatHasAGradient) {
  // These have no gradient.
  std::set<std::string> covered{"Accuracy",   "ArgMax",     "Data",      "DummyData",
                                "HDF5Data",   "HDF5Output", "ImageData", "Input",
                                "MemoryData", "Silence",    "WindowData"};
  // Other files check these.
  covered.insert({"Filter", "LSTM", "LSTMUnit", "RNN"});
  for (const Case& test : cases()) covered.insert(test.type);
  EXPECT_THAT(LayerRegistry::LayerTypeList(), testing::IsSubsetOf(covered));
}

}  // namespace
}  // namespace caffeine::test
