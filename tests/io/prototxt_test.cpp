#include "caffeine/io.hpp"
#include "io/nearest_name.hpp"
#include "support/devices.hpp"
#include "support/temp_dir.hpp"

namespace caffeine {
namespace {

using namespace std::string_literals;

TEST(Prototxt, ReadsEveryLineEndingAndAByteOrderMark) {
  const test::TempDir folder;
  for (const std::string start : {"", "\xEF\xBB\xBF"}) {
    for (const char* end : {"\n", "\r\n", "\r"}) {
      const std::string text =
          start + "# caf\xC3\xA9" + end + "layer { name: 'a' } " + end + end + "\tlayer: {}";
      const std::string file = folder.write("net.prototxt", text);
      const NetDefinition net = ReadNet(file);
      ASSERT_THAT(net.lines, testing::ElementsAre(2, 4));
      EXPECT_EQ(net.param.layer(0).name(), "a");
      EXPECT_EQ(net.file, file);
    }
  }
}

TEST(Prototxt, PointsAtTheLineAndSaysWhatWouldWork) {
  const auto parse = [](const std::string& third_line) {
    ParseNet("layer {\n pooling_param {\n" + third_line + "\n\n }\n}\n", "n.pt");
  };
  EXPECT_ERROR(
      parse("kernal_size: 2"),
      R"(n.pt:3: PoolingParameter has no field "kernal_size"; did you mean "kernel_size"?)");
  EXPECT_ERROR(parse("other\n# other\n{}"), "n.pt:3: PoolingParameter has no field");
  EXPECT_ERROR(parse("pool: AVG"), "n.pt:3: pool cannot be AVG; expected one of MAX, AVE, STO");
  EXPECT_ERROR(parse("global_pooling: yes"), "n.pt:3: global_pooling cannot be yes; expected true");
  EXPECT_ERROR(parse("pad: 1 pad: 2"), "n.pt:3: pad is given more than once");
  EXPECT_ERROR(parse("pad: 1.5"), "n.pt:3: Expected integer, got: 1.5");
  EXPECT_ERROR(parse("pad:\xC2\xA0 1"), "n.pt:3: a character outside quotes is not ASCII");
  EXPECT_ERROR(ParseNet("layer {\n name: 'a'"), "line 2: the text ends too early");
  EXPECT_ERROR(ParseNet("layers { type: CONVOLUTON }"), R"(did you mean "CONVOLUTION"?)");
  EXPECT_ERROR(ParseLayer("clip_param { min: 0 }"), "clip_param.max");
}

TEST(Prototxt, NoticesANetAndASolverSwapped) {
  EXPECT_ERROR(ParseNet("base_lr: 0.1"), "is this a solver, not a net?");
  EXPECT_ERROR(ParseSolver("name: 'LeNet'"), "is this a net, not a solver?");
}

TEST(Prototxt, NamesWhatIsWrongWithAFile) {
  const test::TempDir folder;
  EXPECT_ERROR(ReadNet(folder.path("absent")), "absent: cannot read: No such file");
  EXPECT_ERROR(ReadNet(folder.path()), "cannot read: Is a directory");
  EXPECT_ERROR(ReadSolver(folder.write("blank", "")), "blank: the file is empty");
  EXPECT_ERROR(ReadNet(folder.write("wide", "\xFF\xFEn\0a\0"s)), "UTF-16");
}

TEST(Prototxt, RefusesInputPastItsLimits) {
  const test::TempDir folder;
  const std::string file = folder.write("huge", "");
  std::filesystem::resize_file(file, (64 << 20) + 1);
  EXPECT_ERROR(ReadNet(file), "over the limit of 64.00 MiB");
  std::string deep;
  while (deep.size() < 1'000'000) deep += "layer {";
  EXPECT_ERROR(ParseNet(deep), "line 1: ");
}

TEST(NearestName, SuggestsOnlyWhatIsNear) {
  const std::vector<std::string> known{"ReLU", "PReLU", "InnerProduct", "Convolution",
                                       "prelu_param"};
  EXPECT_EQ(nearest_name("Relu", known), "ReLU");
  EXPECT_EQ(nearest_name("RLeU", known), "ReLU");
  EXPECT_EQ(nearest_name("INNER_PRODUCT", known), "InnerProduct");
  EXPECT_EQ(nearest_name("Conv", known), "Convolution");
  EXPECT_EQ(nearest_name("permute_param", known), "");
  EXPECT_EQ(nearest_name("", known), "");
}

}  // namespace
}  // namespace caffeine
