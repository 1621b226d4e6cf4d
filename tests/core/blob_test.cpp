#include "caffeine/blob.hpp"

#include <numeric>

#include "caffeine/io.hpp"
#include "support/devices.hpp"

namespace caffeine {
namespace {

using testing::ElementsAre;

Blob counting(const Shape& shape, DType type = DType::f32) {
  Blob blob(shape, type);
  std::vector<double> values(blob.count());
  std::iota(values.begin(), values.end(), 1);
  blob.set_data_values(values);
  return blob;
}

BlobProto stored(const std::string& text) { return ParseLayer("blobs {" + text + "}").blobs(0); }

TEST(Blob, ReshapeAllocatesNothing) {
  const size_t before = memory_use(Device::cpu()).bytes;
  Blob blob;
  blob.Reshape({1 << 20, 1 << 20});
  EXPECT_EQ(blob.count(), int64_t{1} << 40);
  EXPECT_EQ(memory_use(Device::cpu()).bytes, before);
}

TEST(Blob, KeepsStorageThatIsLargeEnough) {
  Blob blob = counting({2, 2});
  const float* address = blob.cpu_data();
  blob.Reshape({3});
  blob.Reshape({4});
  EXPECT_EQ(blob.cpu_data(), address);
  EXPECT_THAT(blob.data_values(), ElementsAre(1, 2, 3, 4));
  blob.Reshape({5});
  EXPECT_THAT(blob.data_values(), ElementsAre(0, 0, 0, 0, 0));
}

TEST(Blob, KeepsItsShapeWhenAnotherIsRefused) {
  Blob blob(Shape{2, 3});
  EXPECT_ERROR(blob.Reshape({2, -1}), "negative");
  EXPECT_ERROR(blob.Reshape({int64_t{1} << 40, int64_t{1} << 40}), "2^48");
  EXPECT_ERROR(blob.Reshape(Shape(kMaxAxes + 1, 1)), "33 axes");
  EXPECT_EQ(blob.shape_string(), "2 3 (6)");
}

TEST(Blob, CountsAndIndexes) {
  const Blob blob = counting({2, 3, 4});
  EXPECT_EQ(blob.shape(-1), 4);
  EXPECT_EQ(blob.count(1), 12);
  EXPECT_EQ(blob.count(1, 1), 1);
  EXPECT_EQ(blob.width(), 1);
  EXPECT_EQ(blob.data_at(1, 2, 3, 0), 24);
  EXPECT_EQ(Blob(Shape{}).count(), 1);
  EXPECT_ERROR(blob.shape(3), "axis 3 is out of range");
  EXPECT_ERROR(blob.count(2, 1), "not within shape 2x3x4");
  EXPECT_ERROR(blob.offset(3), "outside shape");
  EXPECT_ERROR(Blob(Shape(5, 1)).num(), "at most 4 axes");
}

TEST(Blob, ChecksItsElementType) {
  Blob blob = counting({2}, DType::i32);
  EXPECT_EQ(blob.cpu_data<int32_t>()[1], 2);
  EXPECT_ERROR(blob.cpu_data(), "a Blob of i32 was accessed as f32");
  EXPECT_ERROR(blob.set_type(DType::bf16), "cannot hold bf16");
  blob.set_type(DType::f64);
  EXPECT_THAT(blob.data_values(), ElementsAre(0, 0));
}

TEST(Blob, SharesDataAndDiffSeparately) {
  Blob blob(Shape{4});
  {
    Blob source = counting({2, 2});
    blob.ShareData(source);
    source.mutable_cpu_data()[0] = 9;
    EXPECT_NE(blob.cpu_diff(), source.cpu_diff());
    blob.ShareDiff(source);
    source.mutable_cpu_diff()[3] = 8;
  }
  EXPECT_THAT(blob.data_values(), ElementsAre(9, 2, 3, 4));
  EXPECT_THAT(blob.diff_values(), ElementsAre(0, 0, 0, 8));
}

TEST(Blob, RefusesToShareWhatDoesNotFit) {
  Blob blob(Shape{4});
  EXPECT_ERROR(Blob().ShareData(Blob()), "empty");
  EXPECT_ERROR(blob.ShareData(Blob(Shape{5})), "cannot share");
  EXPECT_ERROR(blob.ShareDiff(Blob(Shape{3})), "cannot share");
  EXPECT_ERROR(blob.ShareData(Blob(Shape{4}, DType::f64)), "cannot share");
}

TEST(Blob, SlicesAreViews) {
  const Blob whole = counting({3, 2});
  Blob last = whole.Slice(1, 3).Slice(1, 2);
  EXPECT_EQ(last.shape(), (Shape{1, 2}));
  last.mutable_cpu_data()[0] = 9;
  last.mutable_cpu_diff()[1] = 8;
  EXPECT_THAT(whole.data_values(), ElementsAre(1, 2, 3, 4, 9, 6));
  EXPECT_THAT(whole.diff_values(), ElementsAre(0, 0, 0, 0, 0, 8));
  EXPECT_ERROR(whole.Slice(2, 4), "not within shape 3x2");
}

TEST(Blob, AGrownSliceLeavesItsNeighboursAlone) {
  const Blob whole = counting({2});
  Blob first = whole.Slice(0, 1);
  first.Reshape({2});
  first.mutable_cpu_data()[1] = 9;
  EXPECT_THAT(whole.data_values(), ElementsAre(1, 2));
}

TEST(Blob, SlicesKeepTheirOffsetOnGpu) {
  SKIP_WITHOUT_GPU();
  const Blob whole = counting({3, 2});
  EXPECT_EQ(whole.Slice(1, 2).gpu_data(), whole.gpu_data() + 2);
}

TEST(Blob, CopiesFromAnother) {
  const Blob source = counting({3});
  Blob copy;
  EXPECT_ERROR(copy.CopyFrom(source), "cannot be copied");
  copy.CopyFrom(source, false, true);
  EXPECT_THAT(copy.data_values(), ElementsAre(1, 2, 3));
  EXPECT_NE(copy.cpu_data(), source.cpu_data());
}

TEST(Blob, GoesThroughAProtoUnchanged) {
  for (const DType type : {DType::f32, DType::f64}) {
    Blob blob = counting({1, 2}, type), loaded(Shape{0}, type);
    blob.set_diff_values(std::vector{0.1, -0.2});
    BlobProto proto;
    blob.ToProto(&proto, true);
    loaded.FromProto(proto);
    EXPECT_EQ(loaded.shape(), blob.shape());
    EXPECT_EQ(loaded.data_values(), blob.data_values());
    EXPECT_EQ(loaded.diff_values(), blob.diff_values());
  }
}

TEST(Blob, MatchesFourAxisSizesFromTheRight) {
  const BlobProto old = stored("num: 1 channels: 1 height: 1 width: 2 double_data: [5, 6]");
  Blob bias(Shape{2});
  bias.FromProto(old, false);
  EXPECT_EQ(bias.shape(), Shape{2});
  EXPECT_THAT(bias.data_values(), ElementsAre(5, 6));
  EXPECT_ERROR(Blob(Shape{2, 1}).FromProto(old, false), "shape 1x1x1x2; expected 2x1");
}

TEST(Blob, RefusesAProtoWithoutTheValuesThatItClaims) {
  Blob blob = counting({2});
  EXPECT_ERROR(blob.FromProto(stored("shape { dim: [1000000, 1000000] } data: 1")),
               "has 1 values; its shape 1000000x1000000 needs 1000000000000");
  EXPECT_ERROR(blob.FromProto(stored("shape { dim: 2 } data: [7, 8] diff: 1")), "has 1 values");
  EXPECT_THAT(blob.data_values(), ElementsAre(1, 2));
}

}  // namespace
}  // namespace caffeine
