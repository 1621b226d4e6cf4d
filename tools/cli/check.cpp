#include <glog/logging.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <map>
#include <random>

#include "caffeine/gradient_checker.hpp"
#include "cli/commands.hpp"
#include "cli/model.hpp"
#include "core/require.hpp"
#include "solver/preflight.hpp"

namespace caffeine::tools {
namespace {

constexpr double kStep = 1e-5;
constexpr double kThreshold = 1e-5;
// Caffe defines this gradient with the distance plus 1e-4 as its divisor.
constexpr double kContrastiveThreshold = 1e-3;
constexpr int kSamples = 16;
constexpr int64_t kBatch = 2;
constexpr int64_t kSmallestSide = 9;
constexpr uint32_t kMostInnerProductOutputs = 128;

// Where inputs are drawn from: magnitudes in a range, and a sign (0 for either).
struct Domain {
  double low;
  double high;
  int sign;
};
constexpr Domain kSigned{0.05, 1.5, 0};
constexpr Domain kPositive{0.1, 0.9, 1};
constexpr std::array kDomains{kSigned, kPositive, Domain{10, 20, 1}, Domain{0.1, 0.9, -1},
                              Domain{10, 20, -1}};

// A copy of one of a net's layers, set up alone on bottoms that are as small as it accepts.
class Specimen {
 public:
  Specimen(const Net& net, int index, const Execution& execution) : net_(net), index_(index) {
    param_ = net.layers()[index]->layer_param();
    param_.clear_name();
    param_.clear_param();
    param_.clear_blobs();
    if (param_.inner_product_param().num_output() > kMostInnerProductOutputs) {
      param_.mutable_inner_product_param()->set_num_output(kMostInnerProductOutputs);
    }
    for (const int64_t side : {kSmallestSide, 4 * kSmallestSide, kMaxElements}) {
      try {
        set_up(kBatch, side, execution);
        return;
      } catch (const Error&) {  // too small for this layer
      }
    }
    set_up(kMaxElements, kMaxElements, execution);
  }

  // Equal for layers that compute the same.
  std::string signature() const {
    LayerParameter param = param_;
    param.clear_bottom();
    param.clear_top();
    std::string text = param.SerializeAsString() + std::to_string(top_.size());
    for (const Blob* blob : bottom_) text += " " + to_string(blob->shape());
    return text;
  }

  GradientReport check() {
    const bool approximate =
        param_.type() == "ContrastiveLoss" && !param_.contrastive_loss_param().legacy_version();
    const GradientChecker checker =
        GradientChecker(kStep, approximate ? kContrastiveThreshold : kThreshold)
            .set_samples(kSamples);
    const auto attempt = [&] {
      fill();
      return checker.Check(GradientChecker::Mode::sum, layer_.get(), bottom_, top_);
    };
    // A step across a kink, such as a tie in max pooling, is chance; a wrong gradient comes again.
    const GradientReport first = attempt();
    return first.failed > 0 ? attempt() : first;
  }

 private:
  void set_up(int64_t batch, int64_t side, const Execution& execution) {
    blobs_.clear();
    bottom_.clear();
    top_.clear();
    for (const Blob* original : net_.bottom_vecs()[index_]) {
      Shape shape = original->shape();
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (axis != 1) shape[axis] = std::min(shape[axis], axis == 0 ? batch : side);
      }
      bottom_.push_back(&blobs_.emplace_back(shape, DType::f64, execution.device));
    }
    while (top_.size() < net_.top_vecs()[index_].size()) {
      top_.push_back(&blobs_.emplace_back(Shape{0}, DType::f64, execution.device));
    }
    layer_ = LayerRegistry::CreateLayer(param_);
    layer_->SetUp(bottom_, top_, execution);
  }

  // Tries one domain after another until the layer's outputs are finite.
  void fill() {
    for (int i = 0; i < std::ssize(layer_->blobs()); ++i) {
      draw(*layer_->blobs()[i], layer_->learns(i) ? kSigned : kPositive);
    }
    const bool takes_probabilities =
        param_.pooling_param().pool() == caffe::PoolingParameter::STOCHASTIC ||
        param_.spp_param().pool() == caffe::SPPParameter::STOCHASTIC ||
        param_.type() == "MultinomialLogisticLoss";
    for (const Domain& domain : std::span(kDomains).subspan(takes_probabilities)) {
      for (int i = 0; i < std::ssize(bottom_); ++i) {
        layer_->AllowForceBackward(i) ? draw(*bottom_[i], domain) : draw_labels(i);
      }
      layer_->Forward(bottom_, top_);
      if (std::ranges::all_of(top_, is_finite)) return;
    }
  }

  static bool is_finite(const Blob* blob) {
    return std::ranges::all_of(blob->data_values(), [](double x) { return std::isfinite(x); });
  }

  void draw(Blob& blob, const Domain& domain) {
    std::uniform_real_distribution<double> magnitude(domain.low, domain.high);
    for (double& value : std::span(blob.mutable_cpu_data<double>(), blob.count())) {
      value = magnitude(random_) * (domain.sign != 0 ? domain.sign : random_() % 2 ? 1 : -1);
    }
  }

  // The class axis may be one that was shrunk, to no less than the batch.
  void draw_labels(int bottom) {
    const int64_t classes = std::min(net_.label_classes(param_.bottom(bottom)).value_or(2), kBatch);
    Blob& blob = *bottom_[bottom];
    for (double& label : std::span(blob.mutable_cpu_data<double>(), blob.count())) {
      label = static_cast<double>(random_() % classes);
    }
  }

  const Net& net_;
  int index_;
  LayerParameter param_;
  std::deque<Blob> blobs_;
  Blobs bottom_;
  Blobs top_;
  std::unique_ptr<Layer> layer_;
  std::mt19937_64 random_{*net_.execution().seed};
};

bool has_gradient(const Net& net, int index) {
  const Layer& layer = *net.layers()[index];
  bool takes = !layer.blobs().empty();
  for (int i = 0; i < std::ssize(net.bottom_vecs()[index]); ++i)
    takes |= layer.AllowForceBackward(i);
  bool gives = false;
  for (int i = 0; i < std::ssize(net.top_vecs()[index]); ++i) gives |= layer.top_has_gradient(i);
  return takes && gives;
}

}  // namespace

int check_command(const Arguments& /*arguments*/) {
  const Phase phase = phase_from_flags();
  NetOptions options = net_options_from_flags(phase);
  require(options.execution.precision.value_or(Precision::fp64) == Precision::fp64,
          "check always computes in fp64, so it takes no other --precision");
  options.execution.precision.reset();
  options.execution.seed = options.execution.seed.value_or(1701);
  const Net net(model_from_flags(phase), options);
  Execution execution = net.execution();
  execution.precision = Precision::fp64;
  LOG(INFO) << "Using " << describe(execution);

  std::map<std::string, GradientReport> known;
  std::vector<std::string> failed;
  int passed = 0;
  for (int i = 0; i < std::ssize(net.layers()); ++i) {
    const std::string& name = net.layer_names()[i];
    const auto print = [&](const char* verdict, const std::string& detail) {
      fmt::print("{:<8}{} ({}): {}\n", verdict, name, net.layers()[i]->type(), detail);
      std::fflush(stdout);
    };
    if (!has_gradient(net, i)) {
      print("skipped", "no gradient");
      continue;
    }
    const GradientReport report = at(net.layer_location(i), [&] {
      Specimen specimen(net, i, execution);
      const auto [entry, is_new] = known.try_emplace(specimen.signature());
      if (is_new) entry->second = specimen.check();
      return entry->second;
    });
    print(report.passed() ? "ok" : "FAILED", report.to_string());
    report.passed() ? void(++passed) : failed.push_back(name);
  }
  fmt::print("{} passed, {} failed\n", passed, failed.size());
  require(failed.empty(), "the gradients of these layers are wrong: {}", quoted_names(failed));
  return 0;
}

}  // namespace caffeine::tools
