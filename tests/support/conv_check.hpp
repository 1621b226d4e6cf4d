#pragma once

#include "support/conv_reference.hpp"
#include "support/host_tensor.hpp"

namespace caffeine::test {

// Gives a task memory and inputs, and checks ways of doing it against the reference.
class ConvCheck {
 public:
  using Emit = std::function<void(Program&, const ops::ConvTask&)>;

  // `values` is the task's reference_convolution().
  ConvCheck(const ops::ConvTask& task, const Target& target, ConvValues values);
  // Fails the current test, saying which elements are wrong.
  void expect_correct(const Emit& emit) const;

 private:
  // Values that may each be off by their slack.
  struct Expected {
    std::vector<double> values;
    std::vector<double> slack;
  };

  HostTensor host(const Tensor& tensor) const { return {program_, tensor}; }
  void apply_sink(const std::vector<double>& products);
  std::vector<double> run(const Emit& emit) const;
  void expect_result(std::vector<double> found) const;
  void expect_total(const std::string& what, const double* found,
                    const std::function<std::pair<double, double>(int64_t)>& term_and_slope) const;
  void expect_signs(const std::vector<double>& result) const;
  void expect_sums() const;
  void expect_moments() const;

  ops::ConvTask task_;
  Program program_;
  std::vector<double> addend_;
  std::vector<double> partner_;
  std::vector<double> center_;
  std::vector<double> ungated_;
  Expected result_;
};

}  // namespace caffeine::test
