#include "net/short_net.hpp"
#include "support/devices.hpp"

namespace caffeine::test {
namespace {

using testing::HasSubstr;
using testing::Not;

struct Fusion {
  std::string name;
  std::string shown;  // in the plan
  std::string body;
  int channels = 8;
  bool eager = false;
};

const std::vector<Fusion>& fusions() {
  static const std::vector<Fusion> all{
      {"BiasRelu", "convolution + bias + ReLU", R"(
          Convolution x>a num_output: 20 kernel_size: 3
          ReLU a>a 
          Convolution a>y num_output: 16 kernel_size: 3 stride: 2)"},
      {"DeconvolutionRelu", "deconvolution + bias + ReLU", R"(
          Convolution x>a num_output: 16 kernel_size: 3 stride: 2
          Deconvolution a>y num_output: 5 kernel_size: 4 stride: 2 pad: 1
          ReLU y>y )"},
      {"InnerProductRelu", "inner product + bias + ReLU", R"(
          InnerProduct x>y inner_product_param { num_output: 30 weight_filler { type: 'xavier' } }
          ReLU y>y 
          Dropout y>y )"},
      {"ConvolutionResidual", "convolution + bias + add + ReLU", R"(
          Convolution x>a num_output: 16 kernel_size: 1
          Convolution a>b num_output: 16 kernel_size: 3 pad: 1
          Eltwise ab>y 
          ReLU y>y )"},
      {"NormalizedResidual", "batch norm + scale + shift + add + ReLU", R"(
          Convolution x>a num_output: 12 kernel_size: 1
          BatchNorm a>a 
          Scale a>a scale_param { bias_term: true }
          ReLU a>a 
          Convolution a>b num_output: 12 kernel_size: 3 pad: 1 group: 12
          BatchNorm b>b 
          Scale b>b scale_param { bias_term: true }
          Eltwise ab>y 
          ReLU y>y )"},
      {"MeanFarAboveSpread", "batch norm + scale", R"(
          Convolution x>a num_output: 8 kernel_size: 1 bias_term: false
          Power a>a power_param { shift: 60 }
          BatchNorm a>y 
          Scale y>y )"},
      {"FoldedNormalization", "folded frozen norm + scale + shift + ReLU", R"(
          Convolution x>a num_output: 16 kernel_size: 1
          Convolution a>y num_output: 10 kernel_size: 3 param { lr_mult: 0 } param { lr_mult: 0 }
          BatchNorm y>y batch_norm_param { use_global_stats: true }
          Scale y>y scale_param { bias_term: true } param { lr_mult: 0 } param { lr_mult: 0 }
          ReLU y>y )"},
      {"PreluResidual", "PReLU + add", R"(
          Convolution x>a num_output: 12 kernel_size: 3 stride: 2
          PReLU a>a 
          Convolution a>b num_output: 12 kernel_size: 3 pad: 1
          PReLU b>b 
          Eltwise ab>y )"},
      {"NormalizedPool", "batch norm + scale + shift + ReLU + max pool", R"(
          Convolution x>a num_output: 12 kernel_size: 3
          BatchNorm a>a 
          Scale a>a scale_param { bias_term: true filler { type: 'gaussian' } }
          ReLU a>a 
          Pooling a>y pooling_param { kernel_size: 3 stride: 2 pad: 1 })"},
      {"PooledConvolution", "convolution + bias + ReLU + max pool", R"(
          Convolution x>a num_output: 20 kernel_size: 3 pad: 1
          ReLU a>a 
          Pooling a>b pooling_param { kernel_size: 2 stride: 2 }
          Convolution b>c num_output: 16 kernel_size: 3 bias_term: false
          ReLU c>c 
          Pooling c>y pooling_param { kernel_size: 2 stride: 2 round_mode: FLOOR })"},
      {"NarrowGroups", "convolution + bias + ReLU", R"(
          Convolution x>a num_output: 96 kernel_size: 1 stride: 2 group: 4
          ReLU a>a 
          Convolution a>b num_output: 96 kernel_size: 3 group: 24
          Deconvolution b>y num_output: 48 kernel_size: 2 group: 12)",
       8, true},
      {"PoolRelu", "max pool + ReLU", R"(
          Convolution x>a num_output: 16 kernel_size: 3
          Pooling a>y pooling_param { kernel_size: 3 stride: 2 }
          ReLU y>y )"},
      {"ThinStridedInput", "convolution + bias + ReLU", R"(
          Convolution x>a num_output: 16 kernel_size: 7 stride: 2 pad: 3
          ReLU a>a 
          Pooling a>b pooling_param { kernel_size: 3 stride: 2 }
          LRN b>y )",
       3},
      {"Inception", "concat + ReLU gradients", R"(
          Convolution x>a num_output: 16 kernel_size: 1
          ReLU a>a 
          Convolution a>b num_output: 8 kernel_size: 1
          ReLU b>b 
          Convolution a>c num_output: 16 kernel_size: 1
          ReLU c>c 
          Convolution c>d num_output: 24 kernel_size: 3 pad: 1
          ReLU d>d 
          Pooling a>e pooling_param { kernel_size: 3 pad: 1 }
          Convolution e>f num_output: 5 kernel_size: 1
          ReLU f>f 
          Concat bdf>y )"},
      {"DenseConnections", "inside", R"(
          Convolution x>a num_output: 8 kernel_size: 1
          BatchNorm a>b 
          Convolution b>c num_output: 8 kernel_size: 3 pad: 1
          Concat ac>d 
          BatchNorm d>e 
          Convolution e>f num_output: 8 kernel_size: 3 pad: 1
          Concat df>y )"},
      {"Siblings", "sibling convolutions", R"(
          Convolution x>a num_output: 8 kernel_size: 1
          ReLU a>a 
          Convolution x>b num_output: 16 kernel_size: 1 param { lr_mult: 0 }
          ReLU b>b 
          Pooling b>c pooling_param { kernel_size: 3 pad: 1 }
          Concat ac>y )",
       5},
      {"Bottleneck", "add + ReLU, by covariance", R"(
          Convolution x>a num_output: 12 kernel_size: 3
          BatchNorm a>a 
          ReLU a>a 
          Convolution a>b num_output: 20 kernel_size: 1 stride: 2
          BatchNorm b>b 
          Scale b>b scale_param { bias_term: true }
          Convolution a>c num_output: 8 kernel_size: 1 stride: 2 bias_term: false
          BatchNorm c>c 
          ReLU c>c 
          Convolution c>d num_output: 8 kernel_size: 3 pad: 1 bias_term: false
          BatchNorm d>d 
          Scale d>d scale_param { bias_term: true }
          ReLU d>d 
          Convolution d>e num_output: 20 kernel_size: 1 bias_term: false
          BatchNorm e>e 
          Scale e>e scale_param { bias_term: true }
          Eltwise be>y 
          ReLU y>y )",
       8, true},
      {"SharedWeights", "convolution + bias", R"(
          Convolution x>a num_output: 8 kernel_size: 3 param { name: 'w' } param { name: 'b' }
          Convolution a>y num_output: 8 kernel_size: 3 param { name: 'w' } param { name: 'b' })"}};
  return all;
}

class Fusions : public testing::TestWithParam<std::tuple<Fusion, Device>> {};

TEST_P(Fusions, HappenAndAgreeWithFloat64) {
  const auto& [fusion, device] = GetParam();
  if (device.is_gpu()) {
    SKIP_WITHOUT_GPU();
  }
  const std::string text = net_of(fusion.body, fusion.channels);
  const auto tuned = filled_net(text, fused({device, Precision::fp32}));
  const auto exact =
      filled_net(text, {{.precision = Precision::fp64, .plan = PlanKind::reference}});
  if (fusion.eager) fuse_eagerly(*tuned);
  EXPECT_THAT(tuned->DescribePlan().text, HasSubstr(fusion.shown));
  expect_conformant(pass_results(*tuned), pass_results(*exact));
  expect_conformant(trained_parameters(*tuned, 3), trained_parameters(*exact, 3));
}

INSTANTIATE_TEST_SUITE_P(, Fusions,
                         testing::Combine(testing::ValuesIn(fusions()),
                                          testing::Values(Device::cpu(), Device::gpu())),
                         [](const auto& run) {
                           return std::get<0>(run.param).name +
                                  (std::get<1>(run.param).is_gpu() ? "_gpu" : "_cpu");
                         });

TEST(Fusion, SparesAKeptBlob) {
  const std::string text = net_of("Convolution x>a num_output: 8 kernel_size: 1\nReLU a>y ");
  EXPECT_THAT(make_net(text, fused({}))->DescribePlan().text, HasSubstr("+ ReLU"));
  EXPECT_THAT(make_net(text, {.keep = {{"a"}}})->DescribePlan().text, Not(HasSubstr("+ ReLU")));
}

TEST(Fusion, LeavesEveryConvolutionOfTheCpuOnAFastKernel) {
  for (const Fusion& fusion : fusions()) {
    for (const PlanStep& step :
         make_net(net_of(fusion.body, fusion.channels), fused({}))->DescribePlan().steps) {
      if (step.flops == 0 || fusion.eager) continue;
      EXPECT_THAT(step.name, testing::StartsWith("onednn [")) << fusion.name;
      EXPECT_THAT(step.name, Not(HasSubstr("[ref"))) << fusion.name;
    }
  }
}

TEST(Formats, KeepLabelsOutOf16Bits) {
  // 257 is the first whole number that bf16 cannot hold.
  const auto net = make_net(
      "layer { name: 'in' type: 'Input' top: 'x' top: 'l' input_param { shape { dim: [1, 4] } "
      "shape { dim: [1, 1] } } }" +
          expand(R"(InnerProduct x>s inner_product_param { num_output: 300 }
                    InnerProduct x>o inner_product_param { num_output: 1 }
                    Eltwise lo>k 
                    Accuracy sk>z )"),
      fused({.precision = Precision::bf16}));
  Values scores(300);
  scores[257] = 1;
  net->layers()[1]->blobs()[1]->set_data_values(scores);
  net->blob_by_name("l")->set_data_values(Values{257});
  EXPECT_EQ(net->Forward()[0]->data_values()[0], 1);
}

}  // namespace
}  // namespace caffeine::test
