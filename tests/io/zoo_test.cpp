// Published nets, solvers and weights, from the folder that CAFFEINE_ZOO names.
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "caffeine/blob.hpp"
#include "caffeine/io.hpp"
#include "support/devices.hpp"

namespace caffeine {
namespace {

class Zoo : public testing::Test {
 protected:
  void SetUp() override {
    const char* named = std::getenv("CAFFEINE_ZOO");
    if (!named) GTEST_SKIP() << "CAFFEINE_ZOO is not set";
    folder = named;
  }

  std::filesystem::path folder;
};

TEST_F(Zoo, ReadsEveryPrototxtThatCaffeReads) {
  std::ifstream index(folder / "INDEX.tsv");
  int files = 0;
  for (std::string file, verdict, rest; index >> file >> verdict && std::getline(index, rest);) {
    if (verdict == "parses") {
      EXPECT_GT(ReadSolver(folder / file).max_iter(), 0) << file;
    } else if (verdict.starts_with("loads")) {
      const NetDefinition net = ReadNet(folder / file);
      EXPECT_THAT(net.lines, testing::Each(testing::Gt(0))) << file;
      EXPECT_EQ(net.lines.size(), net.param.layer_size()) << file;
      ++files;
    }
  }
  EXPECT_GT(files, 0);
}

TEST_F(Zoo, ReadsEveryBinaryModel) {
  int models = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder / "models")) {
    if (entry.path().extension() != ".caffemodel") continue;
    int64_t weights = 0;
    for (const LayerWeights& layer : ReadWeights(entry.path())) {
      for (const BlobProto& proto : layer.blobs) {
        Blob blob;
        blob.FromProto(proto);
        weights += blob.count();
      }
    }
    EXPECT_GT(weights, 0) << entry.path();
    ++models;
  }
  EXPECT_GT(models, 0);
}

}  // namespace
}  // namespace caffeine
