#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "caffeine/device.hpp"
#include "caffeine/error.hpp"

#define SKIP_WITHOUT_GPU() \
  if (::caffeine::gpu_count() == 0) GTEST_SKIP() << "no GPU"

// Expects an Error whose message contains `text`.
#define EXPECT_ERROR(statement, text) \
  EXPECT_THAT([&] { statement; },     \
              ::testing::ThrowsMessage<::caffeine::Error>(::testing::HasSubstr(text)))

// Runs a suite derived from OnEachDevice as Suite.Test/cpu and Suite.Test/gpu.
#define INSTANTIATE_ON_EACH_DEVICE(Suite)                                               \
  INSTANTIATE_TEST_SUITE_P(                                                             \
      , Suite, ::testing::Values(::caffeine::Device::cpu(), ::caffeine::Device::gpu()), \
      [](const auto& run) { return run.param.is_gpu() ? "gpu" : "cpu"; })

namespace caffeine::test {

class OnEachDevice : public testing::TestWithParam<Device> {
 protected:
  void SetUp() override {
    if (device().is_gpu()) {
      SKIP_WITHOUT_GPU();
    }
  }
  static Device device() { return GetParam(); }
};

}  // namespace caffeine::test
