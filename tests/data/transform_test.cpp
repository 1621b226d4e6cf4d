#include <map>

#include "caffeine/blob.hpp"
#include "data/reader_fixture.hpp"

namespace caffeine::data {
namespace {

using testing::ElementsAre;

class Transforms : public ReaderFixture {
 protected:
  std::string mean_file(const Shape& shape) const {
    Blob mean(shape);
    mean.mutable_cpu_data()[1] = 9;
    BlobProto proto;
    mean.ToProto(&proto);
    WriteBinaryProto(proto, folder.path("mean"));
    return "mean_file: '" + folder.path("mean") + "' ";
  }

  // How often each (top, left, mirror) comes up.
  std::map<std::tuple<int, int, bool>, int> tally(Phase phase, const std::string& transform) const {
    LayerParameter param = layer(6000, transform);
    param.set_phase(phase);
    std::map<std::tuple<int, int, bool>, int> counts;
    for (const Item& item : first_batch(param)) ++counts[{item.top, item.left, item.mirror}];
    return counts;
  }
};

TEST_F(Transforms, TrainingDrawsEveryCropAndMirrorEvenly) {
  store_numbered(1);
  const auto counts = tally(TRAIN, "crop_size: 3 mirror: true");
  ASSERT_EQ(counts.size(), 2 * 3 * 2);
  EXPECT_EQ(counts.rbegin()->first, std::tuple(1, 2, true));
  for (const auto& [choice, count] : counts) EXPECT_NEAR(count, 500, 4 * 21);  // four sigmas
}

TEST_F(Transforms, TestingCropsTheCentreButStillMirrors) {
  store_numbered(1);
  using testing::Key;
  EXPECT_THAT(tally(TEST, "crop_size: 2"), ElementsAre(Key(std::tuple(1, 1, false))));
  EXPECT_THAT(tally(TEST, "mirror: true"),
              ElementsAre(Key(std::tuple(0, 0, false)), Key(std::tuple(0, 0, true))));
}

TEST_F(Transforms, TheSeedDecidesTheCrops) {
  store_numbered(1);
  const LayerParameter param = layer(20, "crop_size: 2");
  EXPECT_EQ(first_batch(param, 1), first_batch(param, 1));
  EXPECT_NE(first_batch(param, 1), first_batch(param, 2));
}

TEST_F(Transforms, CroppedRecordsMayDifferInHeightAndWidth) {
  store({datum(0), datum(1, 1, 40, 50), datum(2, 2, 2, 3)});
  EXPECT_EQ(open(layer(2, "crop_size: 2")).shape(), (Shape{2, 1, 2, 2}));
  EXPECT_EQ(first_batch(layer(2, "crop_size: 2"))[1].pixels, datum(1, 1, 40, 50).data());
  EXPECT_ERROR(first_batch(layer(3, "crop_size: 2")), "2x2x3; expected 1 channels");
  EXPECT_ERROR(first_batch(layer(2, mean_file({1, 2, 3}) + "crop_size: 2")),
               "1x40x50; expected 1x2x3");
  EXPECT_ERROR(open(layer(1, "crop_size: 3")), "crop_size (3) is larger than");
  store({datum(0), datum(1, 1, 1, 9)});
  EXPECT_ERROR(first_batch(layer(2, "crop_size: 2")), "\"key001\": crop_size (2) is larger than");
}

TEST_F(Transforms, MeanValues) {
  store({datum(0, 3)});
  EXPECT_THAT(open(layer(1)).mean().values, testing::IsEmpty());
  EXPECT_THAT(open(layer(1, "mean_value: 5")).mean().values, ElementsAre(5, 5, 5));
  EXPECT_THAT(open(layer(1, "mean_value: [5, 6, 7]")).mean().values, ElementsAre(5, 6, 7));
  EXPECT_ERROR(open(layer(1, "mean_value: [5, 6]")), "found 2 mean_value");
  EXPECT_ERROR(open(layer(1, "mean_value: nan")), "not finite");
  EXPECT_ERROR(open(layer(1, "force_color: true force_gray: true")), "not both");
}

TEST_F(Transforms, MeanFile) {
  store({datum(0)});
  const Mean mean = open(layer(1, mean_file({1, 1, 2, 3}) + "crop_size: 2")).mean();
  EXPECT_THAT(mean.values, ElementsAre(0, 9, 0, 0, 0, 0));
  EXPECT_EQ(mean.height, 2);
  EXPECT_EQ(mean.width, 3);
  EXPECT_ERROR(open(layer(1, mean_file({1, 1, 3, 2}))),
               "mean: the mean has shape 1x1x3x2; expected the records' size, 1x2x3");
  EXPECT_ERROR(open(layer(1, mean_file({1, 2, 3}) + "mean_value: 1")), "not both");
}

}  // namespace
}  // namespace caffeine::data
