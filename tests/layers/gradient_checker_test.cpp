#include "caffeine/gradient_checker.hpp"

#include <cmath>

#include "caffeine/filler.hpp"
#include "caffeine/io.hpp"
#include "support/devices.hpp"

namespace caffeine {
namespace {

using testing::HasSubstr;

enum class Flaw { none, one_element, nan, adds_to_bottom, overwrites_parameter, ignores_top_diff };

// y = a x^2
class Parabola : public Layer {
 public:
  static constexpr int kFlawedElement = 7;

  explicit Parabola(Flaw flaw) : Layer({}), flaw_(flaw) {}
  void Reshape(const Blobs& bottom, const Blobs& top) override { top[0]->ReshapeLike(*bottom[0]); }

 private:
  void LayerSetUp(const Blobs&, const Blobs&) override {
    FillerParameter filler;
    filler.set_value(1.5);
    AddParameter({1}, filler);
  }

  void Forward_cpu(const Blobs& bottom, const Blobs& top) override {
    x_ = bottom[0]->data_values();
    for (size_t i = 0; i < x_.size(); ++i) {
      top[0]->mutable_cpu_data<double>()[i] = a() * x_[i] * x_[i];
    }
  }

  void Backward_cpu(const Blobs& top, const std::vector<bool>&, const Blobs& bottom) override {
    const std::vector<double> dy = top[0]->diff_values();
    double* dx = bottom[0]->mutable_cpu_diff<double>();
    double& da = *blobs_[0]->mutable_cpu_diff<double>();
    if (flaw_ == Flaw::overwrites_parameter) da = 0;
    for (size_t i = 0; i < x_.size(); ++i) {
      const double factor = flaw_ == Flaw::ignores_top_diff ? dy[i] != 0 : dy[i];
      dx[i] = (flaw_ == Flaw::adds_to_bottom ? dx[i] : 0) + 2 * a() * x_[i] * factor;
      da += x_[i] * x_[i] * dy[i];
    }
    if (flaw_ == Flaw::one_element) dx[kFlawedElement] *= 1.01;
    if (flaw_ == Flaw::nan) dx[kFlawedElement] = NAN;
  }

  double a() const { return blobs_[0]->cpu_data<double>()[0]; }

  Flaw flaw_;
  std::vector<double> x_;
};

class GradientCheckerTest : public test::OnEachDevice {
 protected:
  GradientCheckerTest() {
    FillerParameter filler;
    filler.set_type("gaussian");
    Fill(filler, x, 1);
    checker.set_execution({.device = device()});
  }

  GradientReport check(Flaw flaw) {
    Parabola layer(flaw);
    return checker.CheckGradient(&layer, {&x}, {&y});
  }
  GradientReport check_exhaustively(Flaw flaw) {
    Parabola layer(flaw);
    return checker.CheckGradientExhaustive(&layer, {&x}, {&y});
  }
  static std::unique_ptr<Layer> make(const char* text) {
    return LayerRegistry::CreateLayer(ParseLayer(text));
  }

  Blob x{{3, 4}, DType::f64};
  Blob y{{0}, DType::f64};
  GradientChecker checker{1e-5, 1e-6};
};
INSTANTIATE_ON_EACH_DEVICE(GradientCheckerTest);

TEST_P(GradientCheckerTest, PassesARightBackwardAndLeavesTheInputAlone) {
  const std::vector<double> before = x.data_values();
  const GradientReport summed = check(Flaw::none);
  EXPECT_TRUE(summed.passed()) << summed;
  EXPECT_EQ(summed.checked, 13);
  const GradientReport exhaustive = check_exhaustively(Flaw::none);
  EXPECT_TRUE(exhaustive.passed()) << exhaustive;
  EXPECT_EQ(exhaustive.checked, 13 * 12);
  EXPECT_EQ(x.data_values(), before);
}

TEST_P(GradientCheckerTest, NamesTheOneWrongElement) {
  for (const auto& report : {check(Flaw::one_element), check_exhaustively(Flaw::one_element)}) {
    EXPECT_FALSE(report.passed());
    EXPECT_EQ(report.failed, 1);
    EXPECT_NEAR(report.worst.analytic / report.worst.numeric, 1.01, 1e-6);
    EXPECT_THAT(report.to_string(), HasSubstr("bottom 0, element 7"));
  }
}

TEST_P(GradientCheckerTest, CatchesNan) {
  const GradientReport report = check(Flaw::nan);
  EXPECT_FALSE(report.passed());
  EXPECT_EQ(report.worst.index, Parabola::kFlawedElement);
}

TEST_P(GradientCheckerTest, CatchesAnIgnoredTopDiff) {
  EXPECT_FALSE(check(Flaw::ignores_top_diff).passed());
  EXPECT_FALSE(check_exhaustively(Flaw::ignores_top_diff).passed());
}

TEST_P(GradientCheckerTest, TellsAddingFromOverwriting) {
  EXPECT_THAT(check(Flaw::adds_to_bottom).worst.cause, HasSubstr("does not overwrite"));
  EXPECT_THAT(check(Flaw::overwrites_parameter).worst.cause, HasSubstr("must add"));
}

TEST_P(GradientCheckerTest, ChecksInPlace) {
  Parabola right(Flaw::none);
  EXPECT_TRUE(checker.CheckGradient(&right, {&x}, {&x}).passed());
  Parabola wrong(Flaw::one_element);
  EXPECT_FALSE(checker.CheckGradient(&wrong, {&x}, {&x}).passed());
}

TEST_P(GradientCheckerTest, Samples) {
  checker.set_samples(4);
  EXPECT_EQ(check(Flaw::none).checked, 5);
}

TEST_P(GradientCheckerTest, CheckingNothingDoesNotPass) {
  checker = GradientChecker(1e-5, 1e-6, 1701, 0, 100);
  const GradientReport report = check(Flaw::none);
  EXPECT_EQ(report.checked, 0);
  EXPECT_FALSE(report.passed());
}

TEST_P(GradientCheckerTest, LeavesOutKinks) {
  x.mutable_cpu_data<double>()[0] = 0;
  EXPECT_FALSE(checker.CheckGradientEltwise(make("type: 'ReLU'").get(), {&x}, {&y}).passed());
  const GradientChecker careful(1e-5, 1e-6, 1701, 0, 1e-4);
  EXPECT_TRUE(careful.CheckGradientEltwise(make("type: 'ReLU'").get(), {&x}, {&y}).passed());
}

TEST_P(GradientCheckerTest, RepeatsRandomNumbers) {
  const auto dropout = make("type: 'Dropout' phase: TRAIN");
  EXPECT_TRUE(checker.CheckGradientEltwise(dropout.get(), {&x}, {&y}).passed());
}

TEST_P(GradientCheckerTest, EltwiseRefusesALayerThatMixesElements) {
  EXPECT_TRUE(checker.CheckGradientExhaustive(make("type: 'Softmax'").get(), {&x}, {&y}).passed());
  EXPECT_FALSE(checker.CheckGradientEltwise(make("type: 'Softmax'").get(), {&x}, {&y}).passed());
}

}  // namespace
}  // namespace caffeine
