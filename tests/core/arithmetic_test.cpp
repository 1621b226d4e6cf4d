#include <climits>
#include <random>
#include <set>

#include "core/portable.hpp"
#include "core/random.hpp"
#include "support/devices.hpp"

namespace caffeine {
namespace {

using testing::ElementsAre;

// The known answers for philox4x32 with 10 rounds, published with Random123.
TEST(Philox, GivesThePublishedAnswers) {
  EXPECT_THAT(philox(0, 0, 0), ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  EXPECT_THAT(philox(UINT64_MAX, UINT64_MAX, UINT64_MAX),
              ElementsAre(0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd));
  EXPECT_THAT(philox(0x299f31d0'a4093822, 0x03707344'13198a2e, 0x85a308d3'243f6a88),
              ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

TEST(Philox, UnitIntervalExcludesItsEnds) {
  EXPECT_GT(unit_interval(0), 0);
  EXPECT_LT(unit_interval(UINT32_MAX), 1);
}

TEST(Philox, DerivedSeedsDiffer) {
  std::set<uint64_t> seeds;
  for (int i = 0; i < 100; ++i) seeds.insert(derive_seed(i / 10, i % 10));
  EXPECT_EQ(seeds.size(), 100);
}

TEST(Divisor, AgreesWithDivision) {
  std::mt19937 random(1);
  const auto any_size = [&] { return static_cast<int>(random() >> 1 >> random() % 31); };
  std::vector<int> divisors{1, 2, 3, 7, 1 << 30, (1 << 30) + 1, INT_MAX};
  while (divisors.size() < 2000) divisors.push_back(std::max(any_size(), 1));
  for (const int divisor : divisors) {
    const int last_multiple = INT_MAX / divisor * divisor;
    for (const int n :
         {0, divisor - 1, divisor, last_multiple - 1, last_multiple, INT_MAX, any_size()}) {
      const Divisor::Result result = Divisor(divisor).divide(n);
      ASSERT_EQ(result.quotient, n / divisor) << n << " / " << divisor;
      ASSERT_EQ(result.remainder, n % divisor) << n << " % " << divisor;
    }
  }
}

}  // namespace
}  // namespace caffeine
