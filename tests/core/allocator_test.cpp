#include "core/allocator.hpp"

#include "support/devices.hpp"

namespace caffeine {
namespace {

using Allocator = test::OnEachDevice;
INSTANTIATE_ON_EACH_DEVICE(Allocator);

TEST_P(Allocator, CountsBytesAndTheirPeak) {
  reset_peak_memory(device());
  const size_t before = memory_use(device()).bytes;
  auto first = allocate(device(), 4 * kAlignment);
  const auto second = allocate(device(), kAlignment + 1);
  EXPECT_EQ(memory_use(device()).bytes, before + 6 * kAlignment);
  first.reset();
  EXPECT_EQ(memory_use(device()).bytes, before + 2 * kAlignment);
  EXPECT_EQ(memory_use(device()).peak_bytes, before + 6 * kAlignment);
  reset_peak_memory(device());
  EXPECT_EQ(memory_use(device()).peak_bytes, before + 2 * kAlignment);
}

TEST_P(Allocator, Aligns) {
  for (const size_t bytes : {0, 1, 1000, 5 << 20}) {
    const auto memory = allocate(device(), bytes);
    ASSERT_NE(memory, nullptr);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(memory.get()) % kAlignment, 0) << bytes;
  }
}

TEST_P(Allocator, ReportsAShortageAndCarriesOn) {
  constexpr size_t kPetabyte = size_t{1} << 50;
  const size_t before = memory_use(device()).bytes;
  try {
    allocate(device(), kPetabyte);
    FAIL() << "the allocation succeeded";
  } catch (const OutOfMemory& error) {
    EXPECT_EQ(error.needed_bytes(), kPetabyte);
    EXPECT_LT(error.available_bytes(), kPetabyte);
    EXPECT_THAT(error.what(), testing::HasSubstr("out of " + device().name() + " memory"));
  }
  EXPECT_EQ(memory_use(device()).bytes, before);
  EXPECT_NE(allocate(device(), 1), nullptr);
}

TEST_P(Allocator, CountsHostMemoryOnTheCpu) {
  const size_t before = memory_use(Device::cpu()).bytes;
  const auto memory = allocate_host(device(), kAlignment);
  EXPECT_EQ(memory_use(Device::cpu()).bytes, before + kAlignment);
}

TEST(DescribeBytes, PicksAUnit) {
  EXPECT_EQ(describe_bytes(512), "0.50 KiB");
  EXPECT_EQ(describe_bytes(size_t{3} << 29), "1.50 GiB");
  EXPECT_EQ(describe_bytes(size_t{1} << 41), "2.00 TiB");
}

}  // namespace
}  // namespace caffeine
