#include <gtest/gtest-spi.h>

#include "support/conv_cases.hpp"
#include "support/conv_check.hpp"
#include "support/devices.hpp"

namespace caffeine::test {
namespace {

using namespace ops;

// {items, channels, image, filters, kernel, stride, pad, groups, dilation, real channels}
const bool added =
    add_conv_cases("pointwise", {{1, 72, 1, 40}, {37, 200, 1, 104}, {3, 64, {9, 11}, 136}}) &&
    add_conv_cases("thin", {{3, 8, {13, 19}, 24, 5, 1, 0, 1, 1, 1},
                            {2, 8, {18, 37}, 64, 3, 1, 1, 1, 1, 3},
                            {2, 16, {14, 21}, 40, 4, 1, 0, 1, 1, 12}}) &&
    add_conv_cases("window", {{3, 24, 12, 56, 5},
                              {2, 64, {7, 10}, 72, 3, 1, 1},
                              {2, 32, {9, 8}, 16, {1, 7}, 1, {0, 3}},
                              {2, 16, {12, 11}, 24, 3, 1, 2, 1, 2}}) &&
    add_conv_cases("strided", {{2, 64, {11, 14}, 64, 3, 2, 1},
                               {3, 64, 9, 128, 1, 2},
                               {2, 8, {13, 12}, 16, {5, 2}, {3, 1}, {2, 0}}}) &&
    add_conv_cases("grouped", {{2, 32, 9, 48, 3, 1, 1, 2}, {2, 12, 7, 18, 3, 1, 1, 3}}) &&
    add_conv_cases("depthwise",
                   {{3, 40, {9, 13}, 40, 3, 1, 1, 40}, {2, 72, {14, 11}, 72, 3, 2, 1, 72}});

using ConvProviders = OnEachDevice;

TEST_P(ConvProviders, EachHasACase) {
  const DeviceScope scope(device());
  for (const ConvProvider& provider : conv_providers(device())) {
    EXPECT_TRUE(has_conv_case(provider, device())) << provider.name;
  }
}

INSTANTIATE_ON_EACH_DEVICE(ConvProviders);

// Checks a "kernel" that copies the reference's result, after `spoil` has had its way with it.
void check_copy(const std::function<void(float* y, int64_t pitch)>& spoil) {
  const Target target;
  const ConvTask task = make_task(target, ConvPass::forward, {2, 8, 5, 8, 3}, kSliced);
  const ConvValues values = reference_convolution(task, target);
  ConvCheck(task, target, values).expect_correct([&](Program& program, const ConvTask&) {
    program.add(Step{"copy", task.access(), [&](const Stream&) {
                       float* y = task.y.mutable_data<float>();
                       for (int64_t i = 0; i < task.y.count(); ++i) {
                         y[i / 8 * task.y.pitch + i % 8] = static_cast<float>(values.y[i]);
                       }
                       spoil(y, task.y.pitch);
                     }});
  });
}

TEST(ConvCheck, PassesTheReference) {
  check_copy([](float*, int64_t) {});
}

TEST(ConvCheck, NamesAWrongElement) {
  EXPECT_NONFATAL_FAILURE(check_copy([](float* y, int64_t pitch) { y[14 * pitch + 5] += 1e-3F; }),
                          "1 of 144 are wrong, in items 1; rows 1; columns 2; channels 5");
}

TEST(ConvCheck, CatchesAWriteToANeighbouringChannel) {
  EXPECT_NONFATAL_FAILURE(check_copy([](float* y, int64_t) { y[8] = 0; }), "written outside");
}

TEST(ConvCheck, CatchesSignsThatAreNotWritten) {
  const Target target;
  const ConvTask task = make_task(target, ConvPass::forward, {2, 8, 5, 8, 3}, kRelu | kSigns);
  const ConvValues values = reference_convolution(task, target);
  const auto check = [&](int64_t signed_pixels) {
    ConvCheck(task, target, values).expect_correct([&](Program& program, const ConvTask&) {
      program.add(Step{"copy", task.access(), [&](const Stream&) {
                         auto* signs = task.sink.signs.mutable_data<uint8_t>();
                         for (int64_t i = 0; i < task.y.count(); ++i) {
                           task.y.mutable_data<float>()[i] = std::max<float>(values.y[i], 0);
                           if (i / 8 < signed_pixels && values.y[i] <= 0)
                             signs[i / 8] ^= 1 << i % 8;
                         }
                       }});
    });
  };
  check(task.y.pixels());
  EXPECT_NONFATAL_FAILURE(check(task.y.pixels() - 1), "the signs");
}

}  // namespace
}  // namespace caffeine::test
