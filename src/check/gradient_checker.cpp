#include "caffeine/gradient_checker.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <ostream>
#include <random>
#include <set>

#include "core/require.hpp"
#include "layers/recurrent.hpp"

namespace caffeine {
namespace {

// Diffs hold this before each Backward, so that adding and overwriting differ.
constexpr double kPresetDiff = 3;

// A blob with respect to which the tops are differentiated.
struct Variable {
  Blob* blob;
  std::string name;
  bool is_parameter;
  std::vector<int64_t> indices;
};

double value_at(const Blob& blob, int64_t index) {
  return blob.type() == DType::f64 ? blob.cpu_data<double>()[index] : blob.cpu_data()[index];
}

void set_value_at(Blob& blob, int64_t index, double value) {
  if (blob.type() == DType::f64) {
    blob.mutable_cpu_data<double>()[index] = value;
  } else {
    blob.mutable_cpu_data()[index] = static_cast<float>(value);
  }
}

// Runs a layer again and again from one state. The tops that have a gradient count as one vector.
class Probe {
 public:
  Probe(Layer& layer, const Blobs& bottom, const Blobs& top)
      : layer_(layer), bottom_(bottom), top_(top), passes_(layer.passes()) {
    for (Blob* blob : bottom) {
      if (is_top(blob)) overwritten_.emplace_back(blob, blob->data_values());
    }
    for (int i = 0; i < std::ssize(layer.blobs()); ++i) {
      Blob* blob = layer.blobs()[i].get();
      if (!layer.learns(i)) overwritten_.emplace_back(blob, blob->data_values());
    }
    if (auto* recurrent = dynamic_cast<RecurrentLayer*>(&layer)) {
      layer.Reshape(bottom, top);
      for (Blob* blob : recurrent->carried()) overwritten_.emplace_back(blob, blob->data_values());
    }
    layer.Forward(bottom, top);
    reset();
    for (int t = 0; t < std::ssize(top); ++t) {
      if (!layer.top_has_gradient(t)) continue;
      for (int64_t i = 0; i < top[t]->count(); ++i) outputs_.emplace_back(t, i);
    }
  }

  // The top and the index in it of each element of the vector.
  const std::vector<std::pair<int, int64_t>>& outputs() const { return outputs_; }

  // The derivatives of the outputs' weighted sum, for each index of each variable in turn.
  std::vector<double> backward(std::span<const double> weights,
                               const std::vector<Variable>& variables,
                               const std::vector<bool>& propagate_down) {
    layer_.Forward(bottom_, top_);
    for (const Variable& variable : variables) fill_diff(*variable.blob, kPresetDiff);
    for (int t = 0; t < std::ssize(top_); ++t) {
      if (layer_.top_has_gradient(t)) {
        top_[t]->set_diff_values(weights.first(top_[t]->count()));
        weights = weights.subspan(top_[t]->count());
      } else {
        fill_diff(*top_[t], 0);
      }
    }
    layer_.Backward(top_, propagate_down, bottom_);
    std::vector<double> derivatives;
    for (const Variable& variable : variables) {
      const std::vector<double> diff = variable.blob->diff_values();
      const double preset = variable.is_parameter ? kPresetDiff : 0;
      for (const int64_t index : variable.indices) derivatives.push_back(diff[index] - preset);
    }
    reset();
    return derivatives;
  }

  // The derivative of each output with respect to one element.
  std::vector<double> differences(Blob& blob, int64_t index, double step) {
    const double centre = value_at(blob, index);
    const auto forward_at = [&](double value) {
      set_value_at(blob, index, value);
      const double rounded = value_at(blob, index);
      layer_.Forward(bottom_, top_);
      std::vector<double> values = output_values();
      reset();
      set_value_at(blob, index, centre);
      return std::pair(rounded, std::move(values));
    };
    auto [high, slopes] = forward_at(centre + step);
    const auto [low, below] = forward_at(centre - step);
    for (size_t i = 0; i < slopes.size(); ++i) slopes[i] = (slopes[i] - below[i]) / (high - low);
    return slopes;
  }

 private:
  static void fill_diff(Blob& blob, double value) {
    blob.set_diff_values(std::vector<double>(blob.count(), value));
  }

  bool is_top(const Blob* blob) const { return std::ranges::count(top_, blob) > 0; }

  std::vector<double> output_values() const {
    std::vector<double> all;
    for (int t = 0; t < std::ssize(top_); ++t) {
      if (!layer_.top_has_gradient(t)) continue;
      const std::vector<double> values = top_[t]->data_values();
      all.insert(all.end(), values.begin(), values.end());
    }
    return all;
  }

  void reset() {
    layer_.set_passes(passes_);
    for (const auto& [blob, values] : overwritten_) blob->set_data_values(values);
  }

  Layer& layer_;
  const Blobs& bottom_;
  const Blobs& top_;
  uint64_t passes_;
  std::vector<std::pair<Blob*, std::vector<double>>> overwritten_;  // by Forward
  std::vector<std::pair<int, int64_t>> outputs_;
};

std::vector<int64_t> sample_indices(int64_t count, int64_t samples, std::mt19937_64& random) {
  if (count <= samples) {
    std::vector<int64_t> all(count);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  std::set<int64_t> chosen{0, count - 1};
  while (std::ssize(chosen) < samples) chosen.insert(static_cast<int64_t>(random() % count));
  return {chosen.begin(), chosen.end()};
}

// Of either sign and never near 0, so that no output goes unseen.
std::vector<double> random_weights(size_t count, std::mt19937_64& random) {
  std::uniform_real_distribution<double> magnitude(0.5, 1.5);
  std::vector<double> weights(count);
  for (double& weight : weights) weight = random() % 2 ? magnitude(random) : -magnitude(random);
  return weights;
}

double relative_error(double analytic, double numeric) {
  const double error =
      std::abs(analytic - numeric) / std::max({std::abs(analytic), std::abs(numeric), 1.0});
  return std::isnan(error) ? std::numeric_limits<double>::infinity() : error;
}

void record(GradientReport& report, const Variable& variable, GradientElement element,
            double threshold) {
  element.error = relative_error(element.analytic, element.numeric);
  const bool fails = !(element.error <= threshold);
  report.failed += fails;
  if (report.checked++ > 0 && element.error <= report.worst.error) return;
  element.blob = variable.name;
  const double without_preset = element.analytic + (variable.is_parameter ? 1 : -1) * kPresetDiff;
  if (fails && relative_error(without_preset, element.numeric) <= threshold) {
    element.cause = variable.is_parameter ? "Backward overwrites this diff, but must add to it"
                                          : "Backward does not overwrite this diff, but must";
  }
  report.worst = std::move(element);
}

}  // namespace

std::string GradientReport::to_string() const {
  if (checked == 0) return "no gradient was checked";
  return fmt::format(
      "{} of {} derivatives wrong; worst: {}, element {}{}: analytic {:.8g}, numeric {:.8g}, "
      "error {:.2g}{}",
      failed, checked, worst.blob, worst.index,
      worst.top < 0 ? "" : fmt::format(", for top {}, element {}", worst.top, worst.top_index),
      worst.analytic, worst.numeric, worst.error, worst.cause.empty() ? "" : "; " + worst.cause);
}

std::ostream& operator<<(std::ostream& stream, const GradientReport& report) {
  return stream << report.to_string();
}

GradientChecker& GradientChecker::set_execution(const Execution& execution) {
  execution_ = execution;
  return *this;
}

GradientChecker& GradientChecker::set_samples(int64_t samples) {
  require(samples >= 2, "the number of samples is {}; expected at least 2", samples);
  samples_ = samples;
  return *this;
}

GradientReport GradientChecker::CheckGradient(Layer* layer, const Blobs& bottom, const Blobs& top,
                                              int check_bottom) const {
  return SetUpAndCheck(Mode::sum, layer, bottom, top, check_bottom);
}

GradientReport GradientChecker::CheckGradientExhaustive(Layer* layer, const Blobs& bottom,
                                                        const Blobs& top, int check_bottom) const {
  return SetUpAndCheck(Mode::exhaustive, layer, bottom, top, check_bottom);
}

GradientReport GradientChecker::CheckGradientEltwise(Layer* layer, const Blobs& bottom,
                                                     const Blobs& top) const {
  return SetUpAndCheck(Mode::eltwise, layer, bottom, top, -1);
}

GradientReport GradientChecker::SetUpAndCheck(Mode mode, Layer* layer, const Blobs& bottom,
                                              const Blobs& top, int check_bottom) const {
  Execution execution = execution_;
  execution.seed = execution.seed.value_or(seed_);
  layer->SetUp(bottom, top, execution);
  return Check(mode, layer, bottom, top, check_bottom);
}

GradientReport GradientChecker::Check(Mode mode, Layer* layer, const Blobs& bottom,
                                      const Blobs& top, int check_bottom) const {
  require(check_bottom < std::ssize(bottom), "check_bottom is {}, but there are {} bottoms",
          check_bottom, bottom.size());
  require(mode != Mode::eltwise || layer->blobs().empty(),
          "a layer with parameters is not element-wise; use CheckGradientExhaustive");
  std::mt19937_64 random(seed_);
  std::vector<Variable> variables;
  const auto add_variable = [&](Blob* blob, int number, bool is_parameter) {
    std::vector<int64_t> indices = sample_indices(blob->count(), samples_, random);
    std::erase_if(indices, [&](int64_t index) {
      return std::abs(std::abs(value_at(*blob, index)) - kink_) <= kink_range_;
    });
    variables.push_back({blob, fmt::format("{} {}", is_parameter ? "parameter" : "bottom", number),
                         is_parameter, std::move(indices)});
  };
  std::vector<bool> propagate_down(bottom.size());
  for (int i = 0; i < std::ssize(bottom); ++i) {
    propagate_down[i] = (check_bottom == -1 || check_bottom == i) && layer->AllowForceBackward(i);
    if (propagate_down[i]) add_variable(bottom[i], i, false);
  }
  for (int i = 0; i < std::ssize(layer->blobs()); ++i) {
    if (layer->learns(i) && layer->param_propagate_down(i)) {
      add_variable(layer->blobs()[i].get(), i, true);
    }
  }
  if (variables.empty()) return {};
  Probe probe(*layer, bottom, top);
  const auto& outputs = probe.outputs();
  if (outputs.empty()) return {};

  // A Backward gives a row of the Jacobian, and a pair of Forwards a column.
  std::vector<std::vector<double>> rows;
  std::vector<double> weights(outputs.size());
  if (mode == Mode::sum) {
    weights = random_weights(outputs.size(), random);
    rows.push_back(probe.backward(weights, variables, propagate_down));
  } else {
    for (double& weight : weights) {
      weight = 2;  // not 1, which a Backward that ignores the top's diff would get right
      rows.push_back(probe.backward(weights, variables, propagate_down));
      weight = 0;
    }
  }

  GradientReport report;
  size_t column = 0;
  for (const Variable& variable : variables) {
    for (const int64_t index : variable.indices) {
      const std::vector<double> slopes = probe.differences(*variable.blob, index, step_);
      for (size_t row = 0; row < rows.size(); ++row) {
        GradientElement element{.index = index, .analytic = rows[row][column]};
        if (mode == Mode::sum) {
          element.numeric = std::inner_product(slopes.begin(), slopes.end(), weights.begin(), 0.0);
        } else {
          std::tie(element.top, element.top_index) = outputs[row];
          if (mode == Mode::exhaustive || element.top_index == index) {
            element.numeric = 2 * slopes[row];
          }
        }
        record(report, variable, std::move(element), threshold_);
      }
      ++column;
    }
  }
  return report;
}

}  // namespace caffeine
