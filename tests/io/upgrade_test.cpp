#include <google/protobuf/text_format.h>

#include "caffeine/io.hpp"
#include "support/devices.hpp"

namespace caffeine {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

void expect_upgrade(const std::string& old, const std::string& current) {
  NetParameter expected;
  ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(current, &expected));
  const NetParameter upgraded = ParseNet(old).param;
  EXPECT_EQ(upgraded.DebugString(), expected.DebugString());
  EXPECT_EQ(DefineNet(upgraded).param.DebugString(), expected.DebugString()) << "upgraded twice";
}

TEST(Upgrade, TurnsInputsIntoALayer) {
  const std::string current = R"(layer { name: "input" type: "Input" top: "a" top: "b"
      input_param { shape { dim: [1, 2, 3, 4] } shape { dim: [5, 6, 7, 8] } } })";
  expect_upgrade("input: ['a', 'b'] input_dim: [1, 2, 3, 4, 5, 6, 7, 8]", current);
  expect_upgrade(
      "input: 'a' input_shape { dim: [1, 2, 3, 4] } input: 'b' input_shape { dim: [5, 6, 7, 8] }",
      current);
  EXPECT_ERROR(ParseNet("\ninput: 'a' input_dim: [1, 2, 3]", "n.pt"),
               "n.pt:2: found 1 input, 0 input_shape and 3 input_dim");
  EXPECT_ERROR(ParseNet("input: ['a', 'b'] input_shape { dim: 1 }"), "2 input, 1 input_shape");
}

TEST(Upgrade, V1Layers) {
  expect_upgrade(R"(
    layers { type: DATA top: "x" include { phase: TEST } transform_param { scale: 9 }
             data_param { source: "a \"db\"" scale: 0.00390625 crop_size: 3 mirror: true } }
    layers { name: "c" type: CONVOLUTION bottom: "x" top: "y" blobs_lr: [1, 2] weight_decay: 0.1
             param: "w" blob_share_mode: PERMISSIVE blobs { data: 0.3 }
             convolution_param { kernel_size: 3 weight_filler { type: "xavier" } } }
    layers { type: SOFTMAX_LOSS loss_weight: 0.5 })",
                 R"(
    layer { type: "Data" top: "x" include { phase: TEST } data_param { source: "a \"db\"" }
            transform_param { scale: 0.00390625 crop_size: 3 mirror: true } }
    layer { name: "c" type: "Convolution" bottom: "x" top: "y" blobs { data: 0.3 }
            param { name: "w" share_mode: PERMISSIVE lr_mult: 1 decay_mult: 0.1 }
            param { lr_mult: 2 }
            convolution_param { kernel_size: 3 weight_filler { type: "xavier" } } }
    layer { type: "SoftmaxWithLoss" loss_weight: 0.5 })");
}

TEST(Upgrade, V1TypeNames) {
  for (const auto& [old, current] :
       {std::pair{"SIGMOID_CROSS_ENTROPY_LOSS"s, "SigmoidCrossEntropyLoss"},
        {"IM2COL", "Im2col"},
        {"HDF5_DATA", "HDF5Data"},
        {"TANH", "TanH"},
        {"LRN", "LRN"}}) {
    EXPECT_EQ(ParseNet("layers { type: " + old + " }").param.layer(0).type(), current);
  }
}

TEST(Upgrade, V0LayersAndTheirPadding) {
  expect_upgrade(R"(
    layers { layer { type: "data" source: "db" batchsize: 2 meanfile: "m" cropsize: 3 } top: "x" }
    layers { layer { type: "padding" pad: 2 } bottom: "x" top: "padded" }
    layers { layer { name: "c" type: "conv" kernelsize: 5 biasterm: false blobs_lr: 3
                     weight_filler { std: 0.01 } } bottom: "padded" top: "y" }
    layers { layer { type: "pool" pool: AVE kernelsize: 2 } }
    layers { layer { type: "images" shuffle_images: true new_height: 8 } }
    layers { layer { type: "relu" num_output: 4 } })",
                 R"(
    layer { type: "Data" top: "x" data_param { source: "db" batch_size: 2 }
            transform_param { mean_file: "m" crop_size: 3 } }
    layer { name: "c" type: "Convolution" bottom: "x" top: "y" param { lr_mult: 3 }
            convolution_param { kernel_size: 5 pad: 2 bias_term: false weight_filler { std: 0.01 } } }
    layer { type: "Pooling" pooling_param { pool: AVE kernel_size: 2 } }
    layer { type: "ImageData" image_data_param { shuffle: true new_height: 8 } }
    layer { type: "ReLU" })");
}

TEST(Upgrade, KeepsTheLinesOfLayers) {
  const std::string start = R"(name: "n"
    input: "x" input_dim: [1, 1, 1, 1]
    layers { layer { name: "p" type: "padding" pad: 1 } bottom: "x" top: "padded" }
  )";
  const auto reader = [](const std::string& type) {
    return "layers { layer { type: '" + type + "' } bottom: 'padded' }";
  };
  EXPECT_THAT(ParseNet(start + reader("conv")).lines, ElementsAre(2, 4));
  EXPECT_ERROR(ParseNet(start + reader("relu")), "line 4: only a conv or pool layer");
  EXPECT_ERROR(ParseNet(start + "layers { layer { type: 'x' } }"), "unknown type \"x\"");
  EXPECT_ERROR(ParseNet(start + "layer {}"), "line 3: the net mixes");
}

TEST(Upgrade, TransformParamWinsInCurrentSyntax) {
  expect_upgrade("layer { transform_param { scale: 2 } data_param { scale: 3 mirror: true } }",
                 "layer { transform_param { scale: 2 mirror: true } data_param {} }");
}

TEST(Upgrade, FreezesBatchNormStatistics) {
  expect_upgrade("layer { type: 'BatchNorm' param { name: 'mean' lr_mult: 1 } param {} param {} }",
                 R"(layer { type: "BatchNorm" param { name: "mean" lr_mult: 0 decay_mult: 0 }
                    param { lr_mult: 0 decay_mult: 0 } param { lr_mult: 0 decay_mult: 0 } })");
}

TEST(Upgrade, SolverType) {
  const SolverParameter solver = ParseSolver("solver_type: RMSPROP");
  EXPECT_EQ(solver.type(), "RMSProp");
  EXPECT_FALSE(solver.has_solver_type());
  EXPECT_ERROR(ParseSolver("solver_type: ADAM type: 'SGD'", "s.pt"), "s.pt: type is \"SGD\"");
}

TEST(Upgrade, NetInsideASolver) {
  const NetDefinition net =
      DefineNet(ParseSolver("net_param { layers { type: RELU } }").net_param(), "s.pt");
  ASSERT_THAT(net.lines, ElementsAre(0));
  EXPECT_EQ(net.param.layer(0).type(), "ReLU");
}

}  // namespace
}  // namespace caffeine
