#include "data/convert.hpp"

#include "data/database.hpp"
#include "data/database_writer.hpp"
#include "data/fixtures.hpp"
#include "support/devices.hpp"
#include "support/temp_dir.hpp"

namespace caffeine::data {
namespace {

using namespace std::string_literals;

class Idx : public testing::Test {
 protected:
  int64_t convert(const std::string& name = "db") const {
    const auto arrays = open_idx(folder.write("images", images), folder.write("labels", labels));
    return data::convert(*arrays, folder.path(name)).written;
  }
  void expect_refusal(const std::string& reason) const {
    EXPECT_ERROR(convert(), reason);
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 2);
  }
  std::vector<std::string> records() const {
    std::vector<std::string> all;
    const auto cursor = open_database(folder.path("db"), caffe::DataParameter::LMDB);
    for (Datum datum; const auto record = cursor->next();) {
      EXPECT_TRUE(datum.ParseFromString(std::string(record->value)));
      all.push_back(std::string(record->key) + " " + datum.ShortDebugString());
    }
    return all;
  }

  test::TempDir folder;
  std::string images = "\0\0\x08\x03\0\0\0\x02\0\0\0\x01\0\0\0\x03uvwxyz"s;
  std::string labels = "\0\0\x08\x01\0\0\0\x02\x07\xC8"s;
  const std::vector<std::string> expected{
      R"(00000000 channels: 1 height: 1 width: 3 data: "uvw" label: 7)",
      R"(00000001 channels: 1 height: 1 width: 3 data: "xyz" label: 200)"};
};

TEST_F(Idx, BecomesAnLmdb) {
  EXPECT_EQ(convert("db/"), 2);
  EXPECT_EQ(records(), expected);
}

TEST_F(Idx, MayBeGzipped) {
  images = test::fixture("images.idx.gz");
  convert();
  EXPECT_EQ(records(), expected);
}

TEST_F(Idx, LeavesAnExistingDatabaseAlone) {
  convert();
  labels.back() = 1;
  EXPECT_ERROR(convert(), "db already exists");
  EXPECT_EQ(records(), expected);
}

TEST_F(Idx, LeavesNothingAfterAFileOfTheWrongLength) {
  const std::string whole = images, gzipped = test::fixture("images.idx.gz");
  for (const std::string& file : {whole, gzipped}) {
    images = file.substr(0, file.size() - 1);
    expect_refusal("images: the file is truncated");
  }
  images = whole + "!";
  expect_refusal("goes on after the 2 items");
}

TEST_F(Idx, ChecksTheGzipChecksum) {
  images = test::fixture("images.idx.gz");
  images[images.size() - 8] ^= 1;
  expect_refusal("images: incorrect data check");
}

TEST_F(Idx, RefusesFilesThatDoNotBelongTogether) {
  labels[7] = 3;
  expect_refusal("has 3 labels");
  std::swap(images, labels);
  expect_refusal("expected 0x00000803, as in an IDX file of images");
}

TEST_F(Idx, RefusesAHugeSizeAndAMissingFolder) {
  EXPECT_ERROR(convert("absent/db"), "cannot create the database: No such file");
  images.replace(8, 8, 8, '\xFF');
  expect_refusal("the size is 1x4294967295x4294967295");
}

TEST(DatabaseWriter, GrowsPastOneTransactionAndRefusesARepeatedKey) {
  const test::TempDir folder;
  DatabaseWriter writer(folder.path("db"));
  for (const char* key : {"c", "a", "b"}) writer.put(key, std::string(12 << 20, *key));
  EXPECT_ERROR(writer.put("a", ""), "key \"a\" is given twice");
  EXPECT_FALSE(std::filesystem::exists(folder.path("db")));
  writer.finish();
  const auto cursor = open_lmdb(folder.path("db"));
  for (const char key : {'a', 'b', 'c'}) {
    EXPECT_TRUE(cursor->next().value().value == std::string(12 << 20, key));
  }
}

}  // namespace
}  // namespace caffeine::data
