#include "caffeine/filler.hpp"

#include <cmath>
#include <numeric>

#include "caffeine/io.hpp"
#include "support/devices.hpp"
#include "support/nets.hpp"

namespace caffeine::test {
namespace {

using testing::DoubleNear;
using testing::Each;

// Fan-in is 360 and fan-out 900.
Values filled(const std::string& fields, const Shape& shape = {100, 40, 3, 3}, uint64_t seed = 1,
              DType type = DType::f32) {
  Blob blob(shape, type);
  Fill(ParseLayer("bias_param { filler { " + fields + " } }").bias_param().filler(), blob, seed);
  return blob.data_values();
}

double mean_of(const Values& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / values.size();
}

double variance_of(const Values& values) {
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / values.size() -
         std::pow(mean_of(values), 2);
}

TEST(Filler, Constant) { EXPECT_THAT(filled("value: 2.5", {7}), Each(2.5)); }

TEST(Filler, Uniform) {
  const Values values = filled("type: 'uniform' min: 1 max: 4");
  EXPECT_THAT(values, Each(testing::AllOf(testing::Ge(1), testing::Le(4))));
  EXPECT_NEAR(mean_of(values), 2.5, 0.02);
  EXPECT_NEAR(variance_of(values), 0.75, 0.02);
}

TEST(Filler, GaussianDenseAndSparse) {
  const Values values = filled("type: 'gaussian' mean: 3 std: 2");
  EXPECT_NEAR(mean_of(values), 3, 0.04);
  EXPECT_NEAR(variance_of(values), 4, 0.1);
  EXPECT_NEAR(std::ranges::count_if(values, [](double v) { return std::abs(v - 3) < 2; }) / 36000.0,
              0.683, 0.01);
  EXPECT_NEAR(std::ranges::count(filled("type: 'gaussian' sparse: 20"), 0) / 36000.0, 0.8, 0.01);
}

TEST(Filler, XavierAndMsraFollowTheFan) {
  for (const auto& [norm, fan] : {std::pair{"FAN_IN", 360}, {"FAN_OUT", 900}, {"AVERAGE", 630}}) {
    EXPECT_NEAR(variance_of(filled(std::string("type: 'xavier' variance_norm: ") + norm)) * fan, 1,
                0.03);
    EXPECT_NEAR(variance_of(filled(std::string("type: 'msra' variance_norm: ") + norm)) * fan, 2,
                0.06);
  }
}

TEST(Filler, PositiveUnitballRowsSumToOne) {
  const Values values = filled("type: 'positive_unitball'", {2, 5});
  EXPECT_THAT(values, Each(testing::Gt(0)));
  EXPECT_NEAR(std::accumulate(values.begin(), values.begin() + 5, 0.0), 1, 1e-6);
  EXPECT_NEAR(std::accumulate(values.begin() + 5, values.end(), 0.0), 1, 1e-6);
}

TEST(Filler, Bilinear) {
  EXPECT_THAT(filled("type: 'bilinear'", {1, 1, 3, 3}),
              testing::ElementsAre(0.25, 0.5, 0.25, 0.5, 1, 0.5, 0.25, 0.5, 0.25));
  EXPECT_THAT(filled("type: 'bilinear'", {2, 1, 4, 4})[16 + 5], DoubleNear(0.75 * 0.75, 1e-7));
}

TEST(Filler, DependsOnTheSeedAndNotOnTheType) {
  EXPECT_EQ(filled("type: 'gaussian'", {9}, 1), filled("type: 'gaussian'", {9}, 1, DType::f64));
  EXPECT_NE(filled("type: 'gaussian'", {9}, 1), filled("type: 'gaussian'", {9}, 2));
}

TEST(Filler, RefusesWhatItCannotDo) {
  EXPECT_ERROR(filled("type: 'Xavier'"), "unknown filler type \"Xavier\"");
  EXPECT_ERROR(filled("type: 'xavier' sparse: 3"), "only a gaussian one");
  EXPECT_ERROR(filled("type: 'uniform' min: 2"), "min (2) is above its max (1)");
  EXPECT_ERROR(filled("type: 'bilinear'", {1, 1, 2, 3}), "square filters");
}

}  // namespace
}  // namespace caffeine::test
