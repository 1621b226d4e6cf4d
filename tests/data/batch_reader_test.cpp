#include <deque>
#include <set>

#include "data/fixtures.hpp"
#include "data/reader_fixture.hpp"

namespace caffeine::data {
namespace {

namespace fs = std::filesystem;
using Reader = ReaderFixture;

TEST_F(Reader, ReadsInOrderAndWraps) {
  store_numbered(5);
  BatchReader reader = open(layer(3));
  EXPECT_EQ(reader.shape(), (Shape{3, 1, 4, 5}));
  for (int record = 0; record < 600;) {
    for (const Item& item : next(reader)) {
      ASSERT_EQ(item,
                (Item{record % 5, 4, 5, 0, 0, false, false, datum(record % 5, 1, 4, 5).data()}));
      ++record;
    }
    ASSERT_EQ(reader.records_read(), record);
  }
  EXPECT_EQ(reader.record_count(), 5);
}

TEST_F(Reader, LeavesHeldBatchesAloneEvenAfterItsEnd) {
  store_numbered(101);
  std::deque<std::shared_ptr<const RawBatch>> held;
  const auto label_of_oldest = [&] { return unpack(*held.front(), {1, 1}).at(0).label; };
  {
    BatchReader reader = open(layer(1));
    for (int i = 0; i < 1000; ++i) {
      held.push_back(reader.next());
      if (held.size() < 3) continue;
      ASSERT_EQ(label_of_oldest(), (i - 2) % 101);
      held.pop_front();
    }
  }
  EXPECT_EQ(label_of_oldest(), 998 % 101);
}

TEST_F(Reader, ThrowsRatherThanWaitsWhenEveryBatchIsHeld) {
  store_numbered(1);
  BatchReader reader = open(layer(1));
  std::vector<std::shared_ptr<const RawBatch>> held;
  EXPECT_ERROR(while (true) held.push_back(reader.next()), "release one first");
  held.pop_back();
  EXPECT_EQ(next(reader).size(), 1);
}

TEST_F(Reader, SeekingEqualsNeverHavingStopped) {
  store_numbered(7);
  LayerParameter param = layer(3, "crop_size: 2 mirror: true");
  param.mutable_data_param()->set_rand_skip(100);
  BatchReader straight = open(param, 5), resumed = open(param, 6);
  for (int i = 0; i < 10; ++i) {
    resumed.next();
    resumed.seek(straight.records_read(), 5);
    ASSERT_EQ(next(resumed), next(straight));
  }
}

TEST_F(Reader, SeeksFarWithoutReadingThatFar) {
  store_numbered(7);
  BatchReader reader = open(layer(1));
  reader.seek(uint64_t{7'000'000'000'000} + 3, 1);
  EXPECT_EQ(next(reader)[0].label, 3);
}

TEST_F(Reader, RandSkipStartsBelowItsValue) {
  store_numbered(7);
  LayerParameter param = layer(1);
  param.mutable_data_param()->set_rand_skip(3);
  std::set<int> starts;
  for (int seed = 0; seed < 30; ++seed) starts.insert(first_batch(param, seed)[0].label);
  EXPECT_THAT(starts, testing::ElementsAre(0, 1, 2));
}

TEST_F(Reader, SharesOutTheCopyingOfABigBatch) {
  const std::vector<Datum> records{datum(0, 3, 256, 256), datum(1, 3, 256, 256),
                                   datum(2, 3, 256, 256)};
  store(records);
  const std::vector<Item> items = first_batch(layer(67));
  for (int i = 0; i < 67; ++i) EXPECT_TRUE(items[i].pixels == records[i % 3].data()) << i;
}

TEST_F(Reader, ReadsFloatEncodedAndExtendedRecords) {
  Datum floats = datum(-1, 1, 2, 2), encoded;
  floats.clear_data();
  const std::array values{0.5F, -1.F, 2.F, 1e9F};
  floats.mutable_float_data()->Add(values.begin(), values.end());
  encoded.set_encoded(true);
  encoded.set_data(test::fixture("rgb.png"));
  const Datum plain = datum(-7, 1, 2, 2);
  const std::string unknown_field = "\x42\x02ok";
  store_bytes({encoded.SerializeAsString(), floats.SerializeAsString(),
               plain.SerializeAsString() + unknown_field, plain.SerializeAsString()});

  const std::string float_bytes(reinterpret_cast<const char*>(values.data()), sizeof values);
  const std::vector<Item> items = first_batch(layer(4, "force_gray: true"));
  EXPECT_EQ(items[0], (Item{0, 2, 2, 0, 0, false, false, "\x4C\x95\x1D\x12"}));
  EXPECT_EQ(items[1], (Item{-1, 2, 2, 0, 0, false, true, float_bytes}));
  EXPECT_EQ(items[2], (Item{-7, 2, 2, 0, 0, false, false, plain.data()}));
  EXPECT_EQ(items[3], items[2]);
  EXPECT_EQ(open(layer(1)).shape(), (Shape{1, 3, 2, 2}));
}

TEST_F(Reader, ThrowsAtTheBatchOfABadRecord) {
  store({datum(0), datum(1), datum(2, 1, 3, 2)});
  BatchReader reader = open(layer(2));
  EXPECT_EQ(next(reader)[1].label, 1);
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_ERROR(reader.next(), "db: record \"key002\": the size is 1x3x2; expected 1x2x3");
  }
  EXPECT_EQ(reader.records_read(), 2);
}

TEST_F(Reader, NamesWhatIsWrongWithARecord) {
  Datum shorter = datum(0);
  shorter.mutable_data()->pop_back();
  store({shorter});
  EXPECT_ERROR(open(layer(1)),
               "record \"key000\": the record has 5 values; its size 1x2x3 needs 6");
  shorter.set_height(-2);
  store({shorter});
  EXPECT_ERROR(open(layer(1)), "the size is 1x-2x3");
  store_bytes({"\x22\x7Fpixels that end early"});
  EXPECT_ERROR(open(layer(1)), "not a Datum");
  store({Datum()});
  EXPECT_ERROR(open(layer(1)), "no pixels");
}

TEST_F(Reader, ReadsCaffesDatabasesWithSeveralReadersAtOnce) {
  fs::copy(test::fixture_path("raw_lmdb"), folder.path("db"));
  fs::copy(test::fixture_path("raw_leveldb"), folder.path("leveldb"));
  LayerParameter param = layer(5);
  BatchReader lmdb = open(param), lmdb_again = open(param);
  param.mutable_data_param()->set_backend(caffe::DataParameter::LEVELDB);
  EXPECT_ERROR(open(param), "set backend: LMDB");
  param.mutable_data_param()->set_source(folder.path("leveldb"));
  BatchReader leveldb = open(param);
  param.mutable_data_param()->set_source(folder.path("./leveldb/"));
  BatchReader leveldb_again = open(param);
  for (int i = 0; i < 4; ++i) {
    const std::vector<Item> items = next(lmdb);
    for (BatchReader* other : {&lmdb_again, &leveldb, &leveldb_again}) {
      EXPECT_EQ(next(*other), items);
      EXPECT_EQ(other->record_count(), 7);
    }
  }
  param.mutable_data_param()->set_backend(caffe::DataParameter::LMDB);
  EXPECT_ERROR(open(param), "set backend: LEVELDB");
  EXPECT_FALSE(fs::exists(folder.path("db/lock.mdb"))) << "a read-only folder would not work";
}

TEST_F(Reader, NamesWhatIsWrongWithADatabase) {
  EXPECT_ERROR(open(layer(1)), "db: cannot open the database: No such file");
  folder.write("db", "text");
  EXPECT_ERROR(open(layer(1)), "this is a file");
  store({});
  EXPECT_ERROR(open(layer(1)), "db: the database has no records");
  store_numbered(1);
  EXPECT_ERROR(open(layer(0)), "batch_size is 0");
  const std::string file = folder.path("db/data.mdb");
  fs::resize_file(file, fs::file_size(file) - 1);
  EXPECT_ERROR(open(layer(1)), "data.mdb is truncated");
  folder.write("db/data.mdb", "text");
  EXPECT_ERROR(open(layer(1)), "not an LMDB file");
  folder.write("db/data.mdb", "");
  EXPECT_ERROR(open(layer(1)), "data.mdb is empty");
  fs::remove(file);
  EXPECT_ERROR(open(layer(1)), "holds no database");
}

TEST_F(Reader, FillsPinnedBuffersOnGpu) {
  SKIP_WITHOUT_GPU();
  store({datum(0), datum(1, 1, 40, 50)});
  const LayerParameter param = layer(2, "crop_size: 2");
  BatchReader reader(param, Device::gpu(), 1);
  EXPECT_EQ(next(reader), first_batch(param));
}

}  // namespace
}  // namespace caffeine::data
