#include "ops/pool.hpp"
#include "runtime/executor.hpp"
#include "support/conv_cases.hpp"
#include "support/conv_reference.hpp"
#include "support/devices.hpp"
#include "support/host_tensor.hpp"

namespace caffeine::test {
namespace {

using namespace ops;

bool add(const std::string& group, const std::vector<ConvSizes>& sizes) {
  return add_conv_cases(group, sizes, "hopper");
}

// {items, channels, image, filters, kernel, stride, pad, groups, dilation}
const bool added =
    // One to four slices in the last chunk, and rows of each width.
    add("tails", {{2, 16, 9, 24, 3, 1, 1}, {2, 80, 7, 96, 3, 1, 1}, {3, 112, 5, 200}}) &&
    // Lines that share all, some or none of their zeros, and lines shorter than the halo.
    add("halo", {{5, 64, {6, 13}, 64, 3, 1, 1},
                 {3, 32, {5, 9}, 48, 5, 1, {2, 1}},
                 {2, 24, {4, 6}, 16, 3, 1, 3},
                 {9, 40, {3, 1}, 72, 5, 1, 2},
                 {2, 64, {9, 20}, 64, 3, {2, 1}, 3, 1, 3}}) &&
    // Remainders of the stride with no tap, one and several.
    add("strides", {{2, 72, {12, 9}, 40, 4, 2, 1},
                    {2, 32, {11, 13}, 32, 2, 3},
                    {2, 24, {9, 12}, 64, 2, 2},
                    {1, 8, {21, 26}, 24, {8, 5}, 4, {2, 3}},
                    {2, 16, {13, 16}, 16, {4, 6}, {2, 3}, {3, 4}, 1, {3, 2}},
                    {2, 72, {10, 14}, 32, 1, {2, 3}},
                    {2, 16, {14, 15}, 32, 3, 2, 2, 1, 2}}) &&
    add("groups", {{2, 96, 8, 160, 3, 1, 1, 2}, {2, 64, 7, 64, 3, 2, 1, 4}}) &&
    // Few tiles with a long sum, which a cluster shares.
    add("splits", {{1, 512, 7, 200, 3, 1, 1}, {1, 840, {5, 17}, 456}, {1, 256, 6, 256, 4, 2, 1}}) &&
    // Blocks go through several tiles, with and without resident weights, or outnumber the GPU's.
    add("laps", {{7, 8, 101, 8, 3, 1, 1},
                 {7, 8, {122, 123}, 8, 1, 2},
                 {3, 16, 17, 2056},
                 {3, 1536, 13, 1536, 3, 1, 1, 24},
                 {2, 16, 1, 17000}});

// Rounding may change which of two close cells wins, so any cell that holds the maximum will do.
int64_t count_wrong_windows(const Sink& sink, const std::vector<double>& results,
                            const std::vector<double>& pooled, const std::vector<double>& choices) {
  constexpr int kNoCell = 255;
  const Shape& whole = sink.tensor.shape;
  const Shape& shape = sink.pooled.shape;
  int64_t wrong = 0;
  for (int64_t i = 0; i < std::ssize(pooled); ++i) {
    const int64_t window = i / shape[1];
    double best = 0, chosen = choices[i] == kNoCell ? 0 : NAN;
    for (int cell = 0; cell < 4; ++cell) {
      const int64_t h = window / shape[3] % shape[2] * 2 + cell / 2;
      const int64_t w = window % shape[3] * 2 + cell % 2;
      if (h >= whole[2] || w >= whole[3]) continue;
      const int64_t pixel = (window / shape[3] / shape[2] * whole[2] + h) * whole[3] + w;
      const double value = results[pixel * shape[1] + i % shape[1]];
      best = std::max(best, value);
      if (choices[i] == cell) chosen = value;
    }
    const double slack = 1e-3 + best / (sink.tensor.type == DType::bf16 ? 128 : 1024);
    const bool right = std::abs(pooled[i] - best) <= slack && std::abs(chosen - best) <= slack &&
                       (choices[i] == kNoCell) == (pooled[i] == 0);
    wrong += right ? 0 : 1;
  }
  return wrong;
}

void check_pooling(const ConvProvider& provider, const Target& target, const ConvSizes& sizes,
                   bool rounds_up) {
  const Program memory(target);
  ConvTask task = make_task(target, ConvPass::forward, sizes, kBias | kRelu | kSliced);
  Shape shape = task.y.shape;
  for (const int axis : {2, 3}) shape[axis] = (shape[axis] + (rounds_up ? 1 : 0)) / 2;
  shape[1] += kChannelPack;
  task.sink.pooled = make_tensor(shape, task.y.format()).slice(kChannelPack, sizes.filters);
  task.sink.choices = make_choices(memory, task.sink.pooled);
  const std::vector<std::string> options = provider.options(task, target);
  if (options.empty()) GTEST_SKIP() << "not offered";

  ConvValues values = reference_convolution(task, target);
  const std::vector<double> bias = random_values(sizes.filters, target, 7);
  for (size_t i = 0; i < values.y.size(); ++i) values.y[i] += bias[i % bias.size()];
  HostTensor(memory, task.x).write(values.x);
  HostTensor(memory, task.w).write(values.w);
  HostTensor(memory, task.sink.bias).write(bias);
  const HostTensor pooled(memory, task.sink.pooled), choices(memory, task.sink.choices);
  for (const std::string& option : options) {
    SCOPED_TRACE(describe(task) + ": " + option);
    pooled.write({});
    choices.write({});
    const Stream stream(target.device);
    Program program(target);
    provider.emit(program, task, option);
    Executor executor(std::move(program), stream);
    executor.run();
    stream.synchronize();
    EXPECT_EQ(count_wrong_windows(task.sink, values.y, pooled.read(), choices.read()), 0);
    EXPECT_EQ(pooled.stray_bytes() + choices.stray_bytes(), 0);
  }
}

class HopperPooling : public testing::TestWithParam<Precision> {};

TEST_P(HopperPooling, MatchesTheReference) {
  SKIP_WITHOUT_GPU();
  const Target target{Device::gpu(), GetParam()};
  const DeviceScope scope(target.device);
  const ConvProvider& hopper = *std::ranges::find(conv_providers(target.device),
                                                  std::string_view("hopper"), &ConvProvider::name);
  for (const ConvSizes& sizes : std::vector<ConvSizes>{{3, 64, {8, 14}, 64, 3, 1, 1},
                                                       {2, 24, {11, 13}, 88, 3, 1, 1},
                                                       {2, 32, {14, 9}, 48, 3, 2, 1, 2},
                                                       {2, 80, {5, 7}, 24},
                                                       // Blocks go through several tiles.
                                                       {9, 8, 101, 8, 3, 1, 1},
                                                       {2, 1536, 27, 192, 3, 1, 1, 24}}) {
    for (const bool rounds_up : {false, true}) check_pooling(hopper, target, sizes, rounds_up);
  }
}

INSTANTIATE_TEST_SUITE_P(, HopperPooling,
                         testing::Values(Precision::tf32, Precision::bf16, Precision::fp16),
                         [](const auto& run) { return to_string(run.param); });

}  // namespace
}  // namespace caffeine::test
