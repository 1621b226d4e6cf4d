#include "support/conv_cases.hpp"
#include "support/conv_check.hpp"
#include "support/devices.hpp"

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
                    {2, 72, {10, 14}, 32, 1, {2, 3}},
                    {2, 16, {14, 15}, 32, 3, 2, 2, 1, 2}}) &&
    add("groups", {{2, 96, 8, 160, 3, 1, 1, 2}, {2, 64, 7, 64, 3, 2, 1, 4}}) &&
    // Blocks go through several tiles, with and without resident weights, or outnumber the GPU's.
    add("laps", {{7, 8, 101, 8, 3, 1, 1},
                 {7, 8, {122, 123}, 8, 1, 2},
                 {3, 16, 17, 2056},
                 {3, 1536, 13, 1536, 3, 1, 1, 24},
                 {2, 16, 1, 17000}});

// Checks each option, then calls `inspect`. Skips the test on a GPU that has none.
void check_options(
    const ConvTask& task, const Target& target, const ConvValues& values,
    const std::function<void()>& inspect = [] {}) {
  const auto providers = conv_providers(target.device);
  const auto hopper = std::ranges::find(providers, std::string_view("hopper"), &ConvProvider::name);
  ASSERT_TRUE(hopper != providers.end() && hopper->may_take(task));
  const DeviceScope scope(target.device);
  const std::vector<std::string> options = hopper->options(task, target);
  if (options.empty()) GTEST_SKIP() << "not offered";
  const ConvCheck check(task, target, values);
  for (const std::string& option : options) {
    SCOPED_TRACE(describe(task) + ": " + option);
    check.expect_correct(
        [&](Program& program, const ConvTask& whole) { hopper->emit(program, whole, option); });
    inspect();
  }
}

void check_signs(const Target& target, const ConvSizes& sizes, unsigned extras) {
  ConvTask task = make_task(target, ConvPass::forward, sizes, extras);
  task.sink.signs = make_tensor({task.y.pixels(), sizes.filters / kChannelPack}, {DType::u8});
  const Program program(target);
  const HostTensor signs(program, task.sink.signs);
  const HostTensor result(program, task.y);
  signs.write({});
  check_options(task, target, reference_convolution(task, target), [&] {
    const std::vector<double> values = result.read();
    std::vector<double> expected(values.size() / kChannelPack);
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i] > 0) expected[i / kChannelPack] += 1 << i % kChannelPack;
    }
    EXPECT_TRUE(signs.read() == expected);
    EXPECT_EQ(signs.stray_bytes(), 0);
    signs.write({});
  });
}

TEST(Hopper, WritesTheSignsOfAResult) {
  SKIP_WITHOUT_GPU();
  for (const Precision precision : {Precision::tf32, Precision::bf16, Precision::fp16}) {
    for (const unsigned extras : {0U + kRelu, kBias | kAddend | kRelu | kSliced}) {
      check_signs({Device::gpu(), precision}, {3, 64, {9, 11}, 200}, extras);
      check_signs({Device::gpu(), precision}, {2, 32, 10, 24, 3, 1, 1}, extras);
    }
  }
}

TEST(Hopper, GivesAGramMatrixInFloat32) {
  SKIP_WITHOUT_GPU();
  for (const Precision precision : {Precision::bf16, Precision::fp16}) {
    const Target target{Device::gpu(), precision};
    // Too few pixels to split, and enough.
    for (const ConvSizes& sizes : {ConvSizes{1, 72, 7, 72}, ConvSizes{5, 136, 15, 136}}) {
      ConvTask task = make_task(target, ConvPass::weights, sizes, kSliced);
      task.y = task.x;
      task.set_result(make_tensor(task.w.shape, {DType::f32, Layout::channels_last}));
      ConvValues values{.x = random_values(task.x.count(), target, 1)};
      values.y = values.x;
      const size_t channels = sizes.channels;
      values.w.resize(channels * channels);
      for (size_t i = 0; i < values.x.size(); ++i) {
        for (size_t c = 0; c < channels; ++c) {
          values.w[i % channels * channels + c] += values.x[i] * values.x[i - i % channels + c];
        }
      }
      check_options(task, target, values);
    }
  }
}

}  // namespace
}  // namespace caffeine::test
