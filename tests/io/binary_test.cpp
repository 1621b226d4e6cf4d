#include <google/protobuf/text_format.h>
#include <google/protobuf/unknown_field_set.h>
#include <sys/resource.h>

#include <csignal>

#include "caffeine/io.hpp"
#include "support/devices.hpp"
#include "support/temp_dir.hpp"

namespace caffeine {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

class Binary : public testing::Test {
 protected:
  static NetParameter net(const std::string& text) {
    NetParameter param;
    EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &param));
    return param;
  }
  std::vector<LayerWeights> read(const std::string& bytes) const {
    return ReadWeights(folder.write("w.caffemodel", bytes));
  }
  int64_t files() const { return std::distance(fs::directory_iterator(folder.path()), {}); }

  test::TempDir folder;
};

TEST_F(Binary, ReadsWeightsOfEveryVersion) {
  const std::string blob = " blobs { data: [1, 2] } ";
  for (const std::string& text : {"layer { name: 'c' type: 'Convolution'" + blob + "}",
                                  "layers { name: 'c' type: CONVOLUTION" + blob + "}",
                                  "layers { layer { name: 'c' type: 'conv'" + blob + "} }"}) {
    const auto layers = read(net(text).SerializeAsString());
    ASSERT_EQ(layers.size(), 1);
    EXPECT_EQ(layers[0].name, "c");
    EXPECT_EQ(layers[0].type, "Convolution");
    EXPECT_THAT(layers[0].blobs.at(0).data(), ElementsAre(1, 2));
  }
}

TEST_F(Binary, SkipsTheFieldsOfForks) {
  NetParameter param = net("layer { name: 'a' blobs { data: 3 } }");
  auto& foreign = *param.mutable_layer(0)->mutable_unknown_fields();
  foreign.AddVarint(LayerParameter::kRecurrentParamFieldNumber, 1);
  foreign.AddLengthDelimited(LayerParameter::kInputParamFieldNumber, "\xFF no message");
  EXPECT_THAT(read(param.SerializeAsString()).at(0).blobs.at(0).data(), ElementsAre(3));
}

TEST_F(Binary, CallsEveryCutOfALayerTruncated) {
  const std::string whole = net("layer { name: 'a' blobs { data: [1, 2] } }").SerializeAsString();
  EXPECT_ERROR(read(""), "w.caffemodel: the file is empty");
  for (size_t size = 1; size < whole.size(); ++size) {
    EXPECT_ERROR(read(whole.substr(0, size)), "w.caffemodel: the file is truncated") << size;
  }
}

TEST_F(Binary, BelievesNoClaimedLength) {
  EXPECT_ERROR(read("\xA2\x06\xF0\xFF\xFF\xFF\x07..."), "truncated");
}

TEST_F(Binary, NamesFilesOfOtherKinds) {
  EXPECT_ERROR(read("\x89HDF\r\n\x1a\n..."), "HDF5 reports");
  EXPECT_ERROR(read("<!DOCTYPE html>\n<html>"), "found text that starts \"<!DOCTYPE html>");
  EXPECT_ERROR(read(net("name: 'n'").SerializeAsString()), "holds no layers");
  SolverState state;
  WriteBinaryProto(net("name: 'n' layer {}"), folder.path("w"));
  EXPECT_ERROR(ReadBinaryProto(folder.path("w"), state), "expected a binary SolverState");
}

TEST_F(Binary, ReplacesAFileAndKeepsItsPermissions) {
  const std::string file = folder.write("w", "older");
  fs::permissions(file, fs::perms::owner_read | fs::perms::owner_write);
  WriteBinaryProto(net("name: 'n'"), file);
  NetParameter loaded;
  ReadBinaryProto(file, loaded);
  EXPECT_EQ(loaded.name(), "n");
  EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(files(), 1);
}

TEST_F(Binary, KeepsTheOlderFileWhenTheDiskFills) {
  const std::string file = folder.write("w", "older");
  NetParameter big;
  big.set_name(std::string(10'000, 'n'));
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{1000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  EXPECT_ERROR(WriteBinaryProto(big, file), "w: cannot write: File too large");
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(folder.read("w"), "older");
  EXPECT_EQ(files(), 1);
}

TEST_F(Binary, SaysWhyItCannotWrite) {
  EXPECT_ERROR(WriteBinaryProto(net(""), folder.path("absent/w")), "w: cannot write: No such file");
  EXPECT_ERROR(WriteBinaryProto(net(""), folder.path()), "not a regular file");
}

TEST_F(Binary, RefusesToWriteTwoGibibytes) {
  // One layer, counted many times over, so that the test needs little memory.
  LayerParameter layer;
  layer.set_name(std::string(1 << 20, 'n'));
  NetParameter huge;
  for (int i = 0; i < 2048; ++i) huge.mutable_layer()->UnsafeArenaAddAllocated(&layer);
  EXPECT_ERROR(WriteBinaryProto(huge, folder.path("w")), "must be under 2 GiB");
  while (huge.layer_size() > 0) huge.mutable_layer()->UnsafeArenaReleaseLast();
  EXPECT_EQ(files(), 0);
}

}  // namespace
}  // namespace caffeine
