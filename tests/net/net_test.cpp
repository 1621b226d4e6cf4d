// What users may rely on, whatever the plan does.
#include <cmath>
#include <thread>

#include "solver/trainer.hpp"
#include "support/devices.hpp"
#include "support/nets.hpp"

namespace caffeine::test {
namespace {

using testing::ElementsAre;

const std::string kNet = R"(
layer { name: 'in' type: 'Input' top: 'x' top: 'label' input_param { shape { dim: [4, 3, 6, 6] } shape { dim: 4 } } }
layer { name: 'conv' type: 'Convolution' bottom: 'x' top: 'c'
        convolution_param { num_output: 8 kernel_size: 3 weight_filler { type: 'xavier' } } }
layer { name: 'bn' type: 'BatchNorm' bottom: 'c' top: 'c' }
layer { name: 'relu' type: 'ReLU' bottom: 'c' top: 'c' }
layer { name: 'fc' type: 'InnerProduct' bottom: 'c' top: 'score'
        inner_product_param { num_output: 3 weight_filler { type: 'xavier' } } }
layer { name: 'class_loss' type: 'SoftmaxWithLoss' bottom: 'score' bottom: 'label' top: 'loss' })";

const char* const kSolver = "base_lr: 0.05 lr_policy: 'fixed' momentum: 0.9";

// y = w x + count of passes, on the CPU alone.
class CountingLayer : public Layer {
 public:
  using Layer::Layer;
  void LayerSetUp(const Blobs& /*bottom*/, const Blobs& /*top*/) override {
    AddParameter({}).set_data_values(Values{2});
  }
  void Reshape(const Blobs& bottom, const Blobs& top) override { top[0]->ReshapeLike(*bottom[0]); }
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override {
    Values values = bottom[0]->data_values();
    for (double& value : values)
      value = blobs_[0]->data_values()[0] * value + static_cast<double>(passes());
    top[0]->set_data_values(values);
  }
  void Backward_cpu(const Blobs& top, const std::vector<bool>& /*propagate_down*/,
                    const Blobs& bottom) override {
    Values diff = top[0]->diff_values();
    const Values x = bottom[0]->data_values();
    double total = blobs_[0]->diff_values()[0];
    for (size_t i = 0; i < diff.size(); ++i)
      total += std::exchange(diff[i], diff[i] * blobs_[0]->data_values()[0]) * x[i];
    blobs_[0]->set_diff_values(Values{total});
    bottom[0]->set_diff_values(diff);
  }
};
CAFFEINE_REGISTER_LAYER("Counting", CountingLayer);

class Nets : public OnEachDevice {
 protected:
  static std::unique_ptr<Net> net_with(NetOptions options, const std::string& text = kNet) {
    if (!options.execution.precision) options.execution = {device(), Precision::fp32};
    auto net = make_net(text, options);
    fill_inputs(*net);
    return net;
  }
  static std::unique_ptr<Net> fast(const std::string& text = kNet) {
    return net_with(fused({}), text);
  }
  static std::unique_ptr<Net> exact(const std::string& text = kNet) {
    return net_with({{.precision = Precision::fp64, .plan = PlanKind::reference}}, text);
  }
  static double loss_of(Net& net) {
    net.Forward();
    return net.loss();
  }
};
INSTANTIATE_ON_EACH_DEVICE(Nets);

TEST_P(Nets, ADroppedBlobOrDiffThrowsWhenRead) {
  const auto net = fast();
  net->ForwardBackward();
  EXPECT_ERROR(net->blob_by_name("c")->cpu_data(), "blob \"c\" was not kept");
  EXPECT_ERROR(net->blob_by_name("score")->cpu_diff(), "blob \"score\" was not kept");
  trained_parameters(*net, 1);
  EXPECT_ERROR(net->learnable_params()[0]->cpu_diff(), "did not keep the parameters' diffs");
}

TEST_P(Nets, AWrittenParameterTakesEffectOnTheNextPassOrStep) {
  const auto tuned = fast();
  const auto reference = exact();
  Trainer tuned_trainer(*tuned, ParseSolver(kSolver));
  Trainer reference_trainer(*reference, ParseSolver(kSolver));
  for (int round = 0; round < 4; ++round) {
    for (Net* net : {tuned.get(), reference.get()})
      net->learnable_params()[0]->set_data_values(normal_values(216, round));
    EXPECT_NEAR(loss_of(*tuned), loss_of(*reference), 1e-4);
    for (Trainer* trainer :
         {&tuned_trainer, &tuned_trainer, &reference_trainer, &reference_trainer})
      trainer->step();
    EXPECT_NEAR(tuned_trainer.progress().loss, reference_trainer.progress().loss, 1e-4);
  }
}

TEST_P(Nets, ANetThatSharesWeightsSeesEveryUpdate) {
  const auto training = fast();
  const auto testing = fast("state { phase: TEST }" + kNet);
  testing->ShareTrainedLayersWith(*training);
  Trainer trainer(*training, ParseSolver(kSolver));
  for (int round = 0; round < 4; ++round) {
    trainer.step();
    const double shared = loss_of(*testing);
    const auto copy = exact("state { phase: TEST }" + kNet);
    for (size_t i = 0; i < copy->learnable_params().size(); ++i) {
      copy->learnable_params()[i]->set_data_values(training->learnable_params()[i]->data_values());
    }
    EXPECT_NEAR(shared, loss_of(*copy), 1e-4);
  }
}

TEST_P(Nets, AnInputWrittenThroughAnOldPointerIsRead) {
  if (device().is_gpu()) GTEST_SKIP() << "a GPU's copy follows mutable accesses only";
  const auto net = fast();
  float* x = net->input_blobs()[0]->mutable_cpu_data();
  const double before = loss_of(*net);
  x[0] += 5;
  EXPECT_NE(loss_of(*net), before);
}

TEST_P(Nets, BackwardMayBeRepeatedButNeedsAForward) {
  const auto net = fast();
  EXPECT_ERROR(net->Backward(), "needs a Forward");
  net->ForwardBackward();
  Values expected = net->learnable_params()[0]->diff_values();
  for (int i = 0; i < 3; ++i) net->Backward();
  for (double& value : expected) value *= 4;
  EXPECT_LE(conformance_error(net->learnable_params()[0]->diff_values(), expected), 1);
}

TEST_P(Nets, FollowTheirInputsShapesAndRecoverFromABadOne) {
  const auto tuned = fast();
  const auto reference = exact();
  for (const int64_t batch : {4, 9, 4, 4, 2, 9, 9, 9, 30, 4}) {
    for (Net* net : {tuned.get(), reference.get()}) {
      net->input_blobs()[0]->Reshape(batch, 3, 6, 6);
      net->input_blobs()[1]->Reshape({batch});
      fill_inputs(*net, batch);
    }
    expect_conformant(pass_results(*tuned), pass_results(*reference));
  }
  tuned->input_blobs()[0]->Reshape(4, 3, 5, 5);
  EXPECT_ERROR(tuned->Forward(),
               "net.prototxt:7: layer \"fc\" (InnerProduct): bottom \"c\" has shape 4x8x3x3");
  tuned->input_blobs()[0]->Reshape(4, 3, 6, 6);
  EXPECT_NEAR(loss_of(*tuned), loss_of(*reference), 1e-4);
}

TEST_P(Nets, ABadLabelStopsTrainingAtItsIterationAndChangesNothing) {
  const auto net = fast();
  Trainer trainer(*net, ParseSolver(kSolver));
  for (int i = 0; i < 3; ++i) trainer.step();
  std::vector<Values> before;
  for (const Blob* blob : net->learnable_params()) before.push_back(blob->data_values());
  net->input_blobs()[1]->set_data_values(Values{0, 1, 3, 2});
  EXPECT_ERROR(for (int i = 0; i < 100; ++i) trainer.step(),
               "iteration 3: net.prototxt:9: layer \"class_loss\" (SoftmaxWithLoss): label 3 is "
               "out of range");
  for (size_t i = 0; i < before.size(); ++i)
    EXPECT_EQ(net->learnable_params()[i]->data_values(), before[i]);
  EXPECT_ERROR(net->Forward(), "label 3 is out of range");
}

TEST_P(Nets, ALossThatIsNotFiniteStopsTraining) {
  const auto net = fast();
  Trainer trainer(*net, ParseSolver(kSolver));
  trainer.step();
  const Values weights = net->learnable_params()[0]->data_values();
  net->input_blobs()[0]->mutable_cpu_data()[5] = NAN;
  EXPECT_ERROR((trainer.step(), trainer.progress()), "iteration 1: the loss is not finite");
  EXPECT_EQ(net->learnable_params()[0]->data_values(), weights);
}

TEST_P(Nets, AnOverflowInFp16SkipsStepsUntilTheLossScaleFits) {
  if (!device().is_gpu()) GTEST_SKIP() << "fp16 needs a GPU";
  const auto net = net_with(fused({device(), Precision::fp16}));
  const Values weights = net->learnable_params()[0]->data_values();
  Trainer trainer(*net, ParseSolver(kSolver));
  trainer.restore({.loss_scale = 1 << 24});
  trainer.step();
  const Trainer::Progress first = trainer.progress();
  EXPECT_EQ(first.loss_scale, 1 << 23);
  EXPECT_EQ(net->learnable_params()[0]->data_values(), weights);
  for (int i = 0; i < 40; ++i) trainer.step();
  EXPECT_LT(trainer.progress().loss, first.loss / 4);
  for (const std::string extra : {"", "iter_size: 2 clip_gradients: 1"}) {
    EXPECT_LT(
        relative_error(trained_parameters(*net_with(fused({device(), Precision::fp16})), 5, extra)
                           .at("parameter fc/0"),
                       trained_parameters(*exact(), 5, extra).at("parameter fc/0")),
        2e-3);
  }
}

TEST_P(Nets, ACustomLayerRunsAtEveryPassAndIsTrained) {
  std::string text = kNet;
  text.insert(text.find("layer { name: 'fc'"),
              "layer { name: 'own' type: 'Counting' bottom: 'c' top: 'c' }\n");
  const auto tuned = fast(text);
  const auto trained = trained_parameters(*tuned, 5);
  expect_conformant(trained, trained_parameters(*exact(text), 5));
  EXPECT_EQ(tuned->layer_by_name("own")->passes(), 5);
  EXPECT_NE(trained.at("parameter own/0")[0], 2);
}

TEST_P(Nets, RunInOtherThreadsAtTheSameTime) {
  const auto expected = trained_parameters(*exact(), 6);
  std::vector<std::map<std::string, Values>> results(3);
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (auto& result : results)
      threads.emplace_back([&result, net = fast()] { result = trained_parameters(*net, 6); });
  }
  for (const auto& result : results) expect_conformant(result, expected);
}

TEST_P(Nets, RunningOutOfMemoryNamesTheBytesAndABatchThatFits) {
  const auto net = fast(R"(
      layer { name: 'in' type: 'Input' top: 'x' input_param { shape { dim: [4096, 8, 8, 8] } } }
      layer { name: 'up' type: 'Deconvolution' bottom: 'x' top: 'huge' convolution_param { num_output: 64 kernel_size: 1 stride: 256 } }
      layer { name: 'down' type: 'Pooling' bottom: 'huge' top: 'y' pooling_param { pool: AVE global_pooling: true } })");
  net->input_blobs()[0]->Reshape(512, 8, 8, 8);
  EXPECT_THAT([&] { net->Forward(); },
              testing::ThrowsMessage<OutOfMemory>(testing::ContainsRegex(
                  "bytes.*needed.*free.*\"huge\".*batch size of [0-9]+ in place of 512")));
}

TEST(NetWiring, MistakesAreNamedWithTheirPlace) {
  const std::string input =
      "layer { name: 'in' type: 'Input' top: 'data' input_param { shape { dim: [2, 3] } } }\n";
  const std::string product =
      "layer { type: 'InnerProduct' bottom: 'data' inner_product_param { num_output: ";
  EXPECT_ERROR(make_net(input + "layer { name: 'r' type: 'ReLU' bottom: 'dta' top: 'y' }"),
               "net.prototxt:2: layer \"r\" (ReLU): bottom \"dta\" is not the top of any earlier "
               "layer in the TRAIN "
               "phase; the nearest name is \"data\"");
  EXPECT_ERROR(make_net(input + input), "top \"data\" has been written before");
  EXPECT_ERROR(make_net(input + product + "2 } top: 'a' param { name: 'w' } }" + product +
                        "4 } top: 'b' param { name: 'w' } }"),
               "shared parameter \"w\" has shape 4x3 here, but 2x3");
  EXPECT_ERROR(make_net(input + product + "2 } top: 'a' param { name: 'w' lr_mult: 2 } }" +
                        product + "2 } top: 'b' param { name: 'w' lr_mult: 3 } }"),
               "lr_mult is 3, but another layer");
  EXPECT_ERROR(make_net(input, {.keep = {{"date"}}}), "no blob \"date\" to keep");
  EXPECT_ERROR(make_net("name: 'empty'"), "has no layers");
}

TEST(NetWeights, AreMatchedByNameAndAMismatchChangesNothing) {
  const auto net = make_net(kNet);
  const auto stored = [](const Shape& shape) {
    BlobProto proto;
    Blob(shape).ToProto(&proto);
    return proto;
  };
  const LayerWeights convolution{"conv", "", {stored({8, 3, 3, 3}), stored({8})}};
  const Values before = net->learnable_params()[0]->data_values();
  EXPECT_ERROR(
      net->CopyTrainedLayersFrom({convolution, {"fc", "", {stored({5, 128}), stored({5})}}}),
      "layer \"fc\" (InnerProduct): blob 0 of its weights has shape 5x128; expected 3x128");
  EXPECT_EQ(net->learnable_params()[0]->data_values(), before);

  const LoadReport report = net->CopyTrainedLayersFrom({convolution, {"old", "", {stored({1})}}});
  EXPECT_THAT(net->learnable_params()[0]->data_values(), testing::Each(0));
  EXPECT_THAT(report.loaded, ElementsAre("conv"));
  EXPECT_THAT(report.missing, ElementsAre("bn", "fc"));
  EXPECT_THAT(report.unused, ElementsAre("old"));
}

}  // namespace
}  // namespace caffeine::test
