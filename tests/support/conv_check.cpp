#include "support/conv_check.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "runtime/executor.hpp"

namespace caffeine::test {
namespace {

using ops::ConvPass;

// So far from the spread of the results that f32 moments need their pivot.
constexpr double kDistantMean = 3000;

double unit_roundoff(DType type) {
  if (type == DType::bf16) return 0x1p-8;
  return type == DType::f16 ? 0x1p-11 : 0x1p-23;
}

// What the order of a sum, or a transform such as Winograd's, may cost. It rules out tf32 in fp32,
// and a detour through 16 bits for wide weights.
double summing_error(const ops::ConvTask& task, const Target& target) {
  const double terms = task.flops() / 2 / static_cast<double>(task.result().count());
  const double size = std::sqrt(std::max(terms, 1.0));
  if (target.precision == Precision::fp32) return 1e-5 * size;
  return (task.w.type == task.x.type ? 1e-3 : 1e-4) * size;
}

bool bit_of(const std::vector<double>& mask, int64_t index) {
  return (static_cast<int>(mask[index / kChannelPack]) >> index % kChannelPack) % 2 == 1;
}

std::string as_ranges(const std::set<int64_t>& numbers) {
  std::string text;
  for (const int64_t number : numbers) {
    if (text.size() > 80) return text + " ...";
    if (!numbers.contains(number - 1)) {
      text += fmt::format(" {}", number);
    } else if (!numbers.contains(number + 1)) {
      text += fmt::format("-{}", number);
    }
  }
  return text;
}

// The shape is in Caffe's order, and the values channels last.
void expect_near(const std::string& what, const Shape& shape, const double* found,
                 const double* expected, const double* slack) {
  std::set<int64_t> wrong[4];
  std::string examples;
  int64_t faults = 0;
  const int64_t count = element_count(shape);
  for (int64_t i = 0; i < count; ++i) {
    if (std::abs(found[i] - expected[i]) <= slack[i]) continue;
    const int64_t pixel = i / shape[1];
    const int64_t at[] = {pixel / shape[3] / shape[2], pixel / shape[3] % shape[2],
                          pixel % shape[3], i % shape[1]};
    for (int axis = 0; axis < 4; ++axis) wrong[axis].insert(at[axis]);
    if (faults++ >= 3) continue;
    examples += fmt::format("\n  [{}][{}][{}][{}] is {:.7g}, not {:.7g} +- {:.2g}", at[0], at[1],
                            at[2], at[3], found[i], expected[i], slack[i]);
  }
  if (faults == 0) return;
  ADD_FAILURE() << fmt::format(
      "{}: {} of {} are wrong, in items{}; rows{}; columns{}; channels{}{}", what, faults, count,
      as_ranges(wrong[0]), as_ranges(wrong[1]), as_ranges(wrong[2]), as_ranges(wrong[3]), examples);
}

}  // namespace

ConvCheck::ConvCheck(const ops::ConvTask& task, const Target& target, ConvValues values)
    : task_(task), program_(target) {
  if (task.pass != ConvPass::data) host(task.x).write(values.x);
  if (task.pass != ConvPass::weights) host(task.w).write(values.w);
  if (task.pass != ConvPass::forward) host(task.y).write(values.y);
  apply_sink(values.result(task.pass));
}

void ConvCheck::apply_sink(const std::vector<double>& products) {
  const ops::Sink& sink = task_.sink;
  const Target& target = program_.target();
  unsigned seed = 10;
  const auto fill = [&](const Tensor& tensor, double mean = 0, double spread = 1) {
    if (!tensor) return std::vector<double>{};
    std::vector<double> values = random_values(tensor.count(), target, ++seed);
    for (double& value : values) value = rounded(mean + spread * value, tensor.type);
    host(tensor).write(values);
    return values;
  };
  const auto bias =
      fill(sink.bias, sink.moments && sink.tensor.type == DType::f32 ? kDistantMean : 0);
  const auto mask = fill(sink.mask, 128, 127);
  std::vector<double> gate = fill(sink.gate);
  for (size_t i = 0; i < gate.size(); i += 3) gate[i] = 0;
  if (sink.gate) host(sink.gate).write(gate);
  addend_ = fill(sink.addend);
  partner_ = fill(sink.partner);
  center_ = fill(sink.center);

  const int64_t channels = sink.tensor.channels();
  const double roundoff = unit_roundoff(sink.tensor.type);
  const double summing = summing_error(task_, target);
  ungated_ = result_.values = result_.slack = products;
  for (int64_t i = 0, count = std::ssize(products); i < count; ++i) {
    double value = products[i];
    if (!bias.empty()) value += bias[i % channels];
    if (!addend_.empty()) value += addend_[i];
    // A library may round the product before it adds to it.
    result_.slack[i] = summing + roundoff * (std::abs(products[i]) + std::abs(value));
    if (sink.relu && value < 0) value = 0;
    const bool open = (gate.empty() || gate[i] > 0) && (mask.empty() || (bit_of(mask, i)));
    ungated_[i] = value;
    result_.values[i] = open ? value : 0;
  }
}

std::vector<double> ConvCheck::run(const Emit& emit) const {
  const ops::Sink& sink = task_.sink;
  const bool in_place = sink.addend.buffer == sink.tensor.buffer;
  host(sink.tensor).write(in_place ? addend_ : std::vector<double>{});
  for (const Tensor& totals : {sink.sums, sink.moments}) {
    if (totals) host(totals).write(std::vector<double>(totals.count()));
  }
  if (sink.signs) host(sink.signs).write({});
  const Stream stream(program_.target().device);
  Program program(program_.target());
  emit(program, task_);
  Executor executor(std::move(program), stream);
  executor.run();
  stream.synchronize();

  std::vector<double> found = host(sink.tensor).read();
  if (task_.pass == ConvPass::weights && task_.real_channels < task_.w.channels()) {
    for (int64_t i = 0; i < std::ssize(found); ++i) {
      if (i % task_.w.channels() >= task_.real_channels) found[i] = 0;
    }
  }
  return found;
}

void ConvCheck::expect_result(std::vector<double> found) const {
  if (task_.sink.mask_is_optional) {
    for (size_t i = 0; i < found.size(); ++i) {
      const bool left_open =
          result_.values[i] != ungated_[i] && std::abs(found[i] - ungated_[i]) <= result_.slack[i];
      if (left_open) found[i] = 0;
    }
  }
  expect_near("the result", task_.result().shape, found.data(), result_.values.data(),
              result_.slack.data());
}

// They must agree with what was stored, unless that is a number so small that it was rounded to 0.
void ConvCheck::expect_signs(const std::vector<double>& result) const {
  const std::vector<double> signs = host(task_.sink.signs).read();
  std::vector<double> found(result.size()), expected(result.size()), slack(result.size());
  for (int64_t i = 0, count = std::ssize(result); i < count; ++i) {
    found[i] = bit_of(signs, i);
    expected[i] = result[i] > 0;
    slack[i] = result[i] == 0 && result_.values[i] > 0;
  }
  expect_near("the signs", task_.result().shape, found.data(), expected.data(), slack.data());
}

// The slope says how a term follows an error in its element of the result.
void ConvCheck::expect_total(
    const std::string& what, const double* found,
    const std::function<std::pair<double, double>(int64_t)>& term_and_slope) const {
  const int64_t channels = task_.result().channels();
  std::vector<double> totals(channels), sizes(channels), slack(channels);
  for (int64_t i = 0, count = task_.result().count(); i < count; ++i) {
    const auto [term, slope] = term_and_slope(i);
    totals[i % channels] += term;
    sizes[i % channels] += std::abs(term);
    slack[i % channels] += std::pow(slope * result_.slack[i], 2);
  }
  for (int64_t c = 0; c < channels; ++c) slack[c] = 2 * std::sqrt(slack[c]) + 1e-5 * sizes[c];
  expect_near(what, {1, channels, 1, 1}, found, totals.data(), slack.data());
}

void ConvCheck::expect_sums() const {
  const std::vector<double> sums = host(task_.sink.sums).read();
  const int64_t channels = task_.result().channels();
  expect_total("the sums", sums.data(), [&](int64_t i) { return std::pair(result_.values[i], 1); });
  if (!task_.sink.partner) return;
  expect_total("the sums with the partner", &sums[ops::sums_pitch(channels)], [&](int64_t i) {
    const double factor = partner_[i] - center_[i % channels];
    return std::pair(result_.values[i] * factor, factor);
  });
}

void ConvCheck::expect_moments() const {
  const std::vector<double> moments = host(task_.sink.moments).read();
  const int64_t channels = task_.result().channels();
  const int64_t pitch = ops::sums_pitch(channels);
  const auto deviation = [&](int64_t i) {
    return result_.values[i] - moments[2 * pitch + i % channels];
  };
  expect_total("the first moments", moments.data(),
               [&](int64_t i) { return std::pair(deviation(i), 1); });
  expect_total("the second moments", &moments[pitch], [&](int64_t i) {
    return std::pair(std::pow(deviation(i), 2), 2 * std::abs(deviation(i)) + result_.slack[i]);
  });
  if (task_.result().type != DType::f32) return;
  EXPECT_LT(std::abs(deviation(0)), kDistantMean / 10) << "the pivot is far from the values";
}

void ConvCheck::expect_correct(const Emit& emit) const {
  const std::vector<double> found = run(emit);
  expect_result(found);
  const ops::Sink& sink = task_.sink;
  if (sink.signs) expect_signs(found);
  if (sink.sums) expect_sums();
  if (sink.moments) expect_moments();
  for (const Tensor& written : {sink.tensor, sink.sums, sink.moments, sink.signs}) {
    if (!written) continue;
    EXPECT_EQ(host(written).stray_bytes(), 0) << "written outside " << describe(written);
  }
  if (!program_.target().deterministic) return;
  const auto totals = [&] {
    const Tensor& either = sink.sums ? sink.sums : sink.moments;
    return either ? host(either).read() : std::vector<double>{};
  };
  const std::vector<double> first_totals = totals();
  EXPECT_TRUE(run(emit) == found && totals() == first_totals) << "a second run gave other bits";
}

}  // namespace caffeine::test
