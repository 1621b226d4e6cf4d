// The less common layers as parts of a plan: next to convolutions, channels-last and in 16 bits.
#include "net/random_net.hpp"
#include "support/devices.hpp"
#include "support/nets.hpp"

namespace caffeine::test {
namespace {

constexpr Execution kExact{.precision = Precision::fp64, .plan = PlanKind::reference};

// "x" is 3x11x6x6 and comes out of a convolution and its ReLU. "label" has 3 values.
std::string after_convolution(const std::string& layers) {
  return R"(
    layer { name: 'in' type: 'Input' top: 'data' top: 'label'
            input_param { shape { dim: [3, 2, 6, 6] } shape { dim: 3 } } }
    layer { name: 'conv' type: 'Convolution' bottom: 'data' top: 'x'
            convolution_param { num_output: 11 kernel_size: 3 pad: 1
                                weight_filler { type: 'xavier' } } }
    layer { name: 'relu' type: 'ReLU' bottom: 'x' top: 'x' })" +
         layers;
}

// Gives the top "y" a loss that depends on where each value is.
std::string scored(const std::string& layer) {
  return "layer { name: 'y' top: 'y' " + layer + R"( }
    layer { name: 'fc' type: 'InnerProduct' bottom: 'y' top: 'fc'
            inner_product_param { num_output: 4 weight_filler { type: 'xavier' } } }
    layer { name: 'loss' type: 'Reduction' bottom: 'fc' top: 'loss' loss_weight: 0.1
            reduction_param { operation: SUMSQ } })";
}

std::string loss(const std::string& layer) {
  return "layer { name: 'loss' top: 'loss' " + layer + " }";
}

const std::string kEmbedded = R"(
  layer { name: 'e' type: 'Embed' bottom: 'label' top: 'e'
          embed_param { input_dim: 700 num_output: 396 weight_filler { type: 'gaussian' } } })";
const std::string kSilenced = "layer { name: 'quiet' type: 'Silence' bottom: 'rest' }";

std::vector<std::string> endings() {
  return {
      scored("type: 'Flatten' bottom: 'x'") +
          "layer { name: 'quiet' type: 'Silence' bottom: ['x', 'label', 'loss'] }",
      scored("type: 'Reshape' bottom: 'x' reshape_param { shape { dim: [9, -1] } }"),
      scored("type: 'Permute' bottom: 'x' permute_param { order: [0, 2, 3, 1] }"),
      scored("type: 'Permute' bottom: 'x' permute_param { order: [1, 3] }"),
      scored("type: 'Slice' bottom: 'x' top: 'rest' slice_param { slice_point: 8 }") + kSilenced,
      scored("type: 'Slice' bottom: 'x' top: 'rest' slice_param { axis: 0 slice_point: 2 }") +
          kSilenced,
      scored("type: 'Slice' bottom: 'x' top: ['a', 'b', 'c', 'd', 'e'] slice_param { axis: 3 }"),
      "layer { name: 'shape' type: 'Input' top: 'shape' input_param { shape { dim: [2, 7, 3, 4] } "
      "} }" +
          scored("type: 'Crop' bottom: ['x', 'shape'] crop_param { axis: 0 offset: [1, 3, 2, 1] }"),
      scored("type: 'Tile' bottom: 'x' tile_param { tiles: 2 axis: 0 }"),
      scored("type: 'Tile' bottom: 'x' tile_param { tiles: 3 axis: 3 }"),
      scored("type: 'SPP' bottom: 'x' spp_param { pyramid_height: 3 }"),
      scored("type: 'SPP' bottom: 'x' spp_param { pyramid_height: 2 pool: AVE }"),
      scored("type: 'MVN' bottom: 'x' mvn_param { across_channels: true }"),
      scored("type: 'Log' bottom: 'x' log_param { shift: 1 }"),
      scored("type: 'Im2col' bottom: 'x' convolution_param { kernel_size: 2 stride: 3 }"),
      scored("type: 'BatchReindex' bottom: ['x', 'label']"),
      "layer { name: 'p' type: 'Parameter' top: 'p' parameter_param { shape { dim: [3, 11, 6, 6] } "
      "} }" +
          scored("type: 'Eltwise' bottom: ['x', 'p']"),
      kEmbedded + loss("type: 'EuclideanLoss' bottom: ['x', 'e'] loss_weight: 0.01"),
      kEmbedded + loss("type: 'ContrastiveLoss' bottom: ['x', 'e', 'label'] loss_weight: 0.01 "
                       "contrastive_loss_param { margin: 40 }"),
      loss("type: 'HingeLoss' bottom: ['x', 'label'] loss_weight: 0.01"),
      "layer { name: 'fc' type: 'InnerProduct' bottom: 'x' top: 'fc' "
      "inner_product_param { num_output: 43 weight_filler { type: 'xavier' } } }" +
          loss("type: 'SoftmaxWithLoss' bottom: ['fc', 'label'] loss_param { label_smoothing: 0.3 "
               "}")};
}

std::unique_ptr<Net> ready_net(const std::string& text, const NetOptions& options) {
  auto net = make_net(text, options);
  fill_inputs(*net);
  perturb_parameters(*net);
  return net;
}

class LayersInNets : public OnEachDevice {
 protected:
  static void expect_like_reference(const std::string& text) {
    SCOPED_TRACE(text);
    const NetOptions tuned = fused({device(), Precision::fp32});
    const auto exact = pass_results(*ready_net(text, {kExact}));
    expect_conformant(pass_results(*ready_net(text, tuned)), exact);
    expect_conformant(trained_parameters(*ready_net(text, tuned), 2),
                      trained_parameters(*ready_net(text, {kExact}), 2));
    const auto rounded = pass_results(*ready_net(text, fused({device(), Precision::bf16})));
    EXPECT_LT(relative_error(rounded.at("loss"), exact.at("loss")), 0.02);
    EXPECT_LT(relative_error(all_gradients(rounded), all_gradients(exact)), 0.3);
  }
};
INSTANTIATE_ON_EACH_DEVICE(LayersInNets);

TEST_P(LayersInNets, AgreeWithTheReferenceAfterAConvolution) {
  for (const std::string& ending : endings()) expect_like_reference(after_convolution(ending));
}

TEST_P(LayersInNets, AgreeWithTheReferenceInRandomNets) {
  for (int seed = 0; seed < 30 && !HasFailure(); ++seed)
    expect_like_reference(RandomNet(seed, RandomNet::Layers::all).text());
}

TEST_P(LayersInNets, TrainToTheSameBitsWhenDeterministic) {
  const NetOptions options =
      fused({.device = device(), .precision = Precision::bf16, .deterministic = true});
  for (const std::string& ending : endings()) {
    const auto train = [&] {
      return trained_parameters(*ready_net(after_convolution(ending), options), 2);
    };
    EXPECT_EQ(train(), train()) << ending;
  }
}

TEST_P(LayersInNets, AnIndexIsFollowedThroughReshapesAndABadOneNamesItsLayer) {
  const auto net = make_net(R"(
    layer { name: 'in' type: 'Input' top: 'words' input_param { shape { dim: [1, 2] } } }
    layer { name: 'list' type: 'Reshape' bottom: 'words' top: 'list'
            reshape_param { shape { dim: -1 } } }
    layer { name: 'vectors' type: 'Embed' bottom: 'list' top: 'vectors'
            embed_param { input_dim: 1000 num_output: 2 } })",
                            {{device(), Precision::bf16}});
  EXPECT_EQ(net->label_classes("words"), 1000);
  net->input_blobs()[0]->set_data_values(Values{999, 1001});
  EXPECT_ERROR(net->Forward(), "layer \"vectors\" (Embed): label 1001 is out of range");
}

}  // namespace
}  // namespace caffeine::test
