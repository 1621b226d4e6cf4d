// convert, mean, extract, upgrade, classify and Caffe's names for them.
#include <fmt/core.h>

#include "caffeine/io.hpp"
#include "data/database.hpp"
#include "data/fixtures.hpp"
#include "data/sample.hpp"
#include "io/npy.hpp"
#include "support/devices.hpp"
#include "tools/program.hpp"

namespace caffeine::test {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using Words = std::vector<std::string>;

class DataTools : public testing::Test {
 protected:
  DataTools() : before_(std::filesystem::current_path()) {
    std::filesystem::current_path(folder.path());
    for (const char* name : {"gray.png", "rgb.png", "rgb.jpg"}) folder.write(name, fixture(name));
  }
  ~DataTools() override { std::filesystem::current_path(before_); }

  static std::string run(const std::string& program, const Words& arguments, int status = 0) {
    Program process(program, arguments);
    EXPECT_EQ(process.status(), status) << process.log();
    return process.log() + process.out();
  }

  // "KEY LABEL SIZE PIXELS...", after which the database is removed.
  static Words take(caffe::DataParameter::DB backend = caffe::DataParameter::LMDB) {
    Words all;
    for (const auto cursor = data::open_database("db", backend);
         const auto record = cursor->next();) {
      data::Sample sample;
      sample.parse(record->value, data::Color::as_stored);
      std::vector<float> values(sample.size().count());
      auto* bytes = reinterpret_cast<uint8_t*>(values.data());
      sample.write_pixels(bytes);
      std::string& text = all.emplace_back(fmt::format("{} {} {}{}", record->key, sample.label(),
                                                       sample.size().text(),
                                                       sample.is_encoded() ? " encoded" : ""));
      for (size_t i = 0; i < std::min<size_t>(values.size(), 4); ++i) {
        text += fmt::format(" {:g}", sample.is_float() ? values[i] : static_cast<float>(bytes[i]));
      }
    }
    std::filesystem::remove_all("db");
    return all;
  }

  void write_npy(const std::string& name, const std::string& type, const std::string& shape,
                 const std::string& bytes, const std::string& fortran = "False") const {
    const std::string header = fmt::format(
        "{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}\n", type, fortran, shape);
    folder.write(name, "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + bytes);
  }

  // Two outputs: the sum of an image's four pixels, and 0.
  void write_model(const std::string& source) const {
    folder.write("net", source + R"(layer { name: "fc" type: "InnerProduct" bottom: "x" top: "fc"
                                            inner_product_param { num_output: 2 bias_term: false } })");
    WriteBinaryProto(
        ParseNet(R"(layer { type: "Data" transform_param { scale: 0.01 mean_value: 5 } }
        layer { name: "fc" blobs { shape { dim: [2, 4] } data: [1, 1, 1, 1, 0, 0, 0, 0] } })")
            .param,
        "w.caffemodel");
  }

  TempDir folder;

 private:
  std::filesystem::path before_;
};

TEST_F(DataTools, ConvertsAList) {
  folder.write("list", "gray.png 1\r\nrgb.png 2\r\n");
  run("convert_imageset", {"--gray", "--backend=leveldb", "./", "list", "db"});
  EXPECT_THAT(take(caffe::DataParameter::LEVELDB),
              ElementsAre("00000000_gray.png 1 1x2x2 0 50 100 200",
                          "00000001_rgb.png 2 1x2x2 76 149 29 18"));
  run("caffeine",
      {"convert", "--resize_height=1", "--resize_width=1", "--encode_type=png", "list", "db"});
  EXPECT_THAT(take(), ElementsAre("00000000_gray.png 1 3x1x1 encoded 88 88 88",
                                  "00000001_rgb.png 2 3x1x1 encoded 71 69 66"));
  folder.write("list", "rgb.jpg 1\nrgb.png 2\n");
  EXPECT_THAT(run("caffeine", {"convert", "--check_size", ".", "list", "db"}, 1),
              HasSubstr("list:2: rgb.png: the size is 3x2x2"));
  run("caffeine", {"convert", "--encoded", "--gray", "list", "db"});
  EXPECT_EQ(take().at(0), "00000000_rgb.jpg 1 1x2x3 encoded 124 124 124 124");
}

TEST_F(DataTools, NamesEachAbsentImageUnlessAskedToSkip) {
  folder.write("list", "gray.png 1\ngone.png 2\nlist 3\nlost.png 4\n");
  EXPECT_THAT(run("convert_imageset", {"./", "list", "db"}, 1),
              AllOf(HasSubstr("list:2: ./gone.png"), HasSubstr("list:4: ./lost.png")));
  EXPECT_FALSE(std::filesystem::exists("db"));
  EXPECT_THAT(run("caffeine", {"convert", "--skip_bad", "list", "db"}),
              HasSubstr("Skipped 3 images"));
  EXPECT_EQ(take().size(), 1);
}

TEST_F(DataTools, ConvertsAFolderForEachClass) {
  for (const char* name :
       {"set/dog/a.PNG", "set/cat/old/b.png", "set/cat/.c.png", "set/cat/d.txt"}) {
    folder.write(name, fixture("gray.png"));
  }
  run("caffe", {"convert", "--gray", "set", "db"});
  EXPECT_EQ(folder.read("db/labels.txt"), "cat\ndog\n");
  EXPECT_THAT(take(), ElementsAre(HasSubstr("cat/old/b.png 0 "), HasSubstr("dog/a.PNG 1 ")));
  run("caffeine",
      {"convert", "--class_names", folder.write("names", "dog\nowl\ncat"), "set/", "db"});
  EXPECT_THAT(take(), ElementsAre(HasSubstr("b.png 2 "), HasSubstr("a.PNG 0 ")));
}

TEST_F(DataTools, ConvertsAndShufflesCifar) {
  std::string ten;
  for (char label = 0; label < 10; ++label) ten += std::string(3073, label);
  folder.write("ten.bin", ten);
  run("caffeine", {"convert", "ten.bin", "ten.bin", "db"});
  const Words ordered = take();
  EXPECT_EQ(ordered.at(13), "00000013 3 3x32x32 3 3 3 3");
  run("caffeine", {"convert", "--shuffle", "--seed=1", "ten.bin", "ten.bin", "db"});
  EXPECT_THAT(take(), AllOf(testing::SizeIs(20), testing::Ne(ordered)));
  run("caffeine",
      {"convert", folder.write("hundred.bin", "\x05\x63" + std::string(3072, 1)), "db"});
  EXPECT_THAT(take(), ElementsAre("00000000 99 3x32x32 1 1 1 1"));
  EXPECT_THAT(run("caffeine", {"convert", "ten.bin", "hundred.bin", "db"}, 1),
              HasSubstr("3074 bytes"));
}

TEST_F(DataTools, ConvertsNpy) {
  const Words command{"convert", "x.npy", "y.npy", "db"};
  write_npy("y.npy", "<i2", "1,", "\xFE\xFF");
  write_npy("x.npy", "<f4", "1, 2", "\0\0\0\x3F\0\0\0\xC0"s);
  run("caffeine", command);
  EXPECT_THAT(take(), ElementsAre("00000000 -2 2x1x1 0.5 -2"));
  write_npy("x.npy", "|u1", "1, 5, 1, 2", "\1\2\3\4\5\6\7\10\11\12");
  EXPECT_THAT(run("caffeine", command, 1), HasSubstr("--channels_last"));
  run("caffeine", {"convert", "--channels_last", "x.npy", "y.npy", "db"});
  EXPECT_THAT(take(), ElementsAre("00000000 -2 2x5x1 1 3 5 7"));
  write_npy("x.npy", "|u1", "1, 2", "ab", "True");
  EXPECT_THAT(run("caffeine", command, 1), HasSubstr("Fortran"));
  write_npy("x.npy", "<f8", "1, 16000, 16000", "ab");
  EXPECT_THAT(run("caffeine", command, 1), HasSubstr("truncated"));
}

TEST_F(DataTools, ComputesTheMean) {
  run("caffeine", {"convert", "--gray", folder.write("list", "gray.png 1\nrgb.png 2"), "db"});
  EXPECT_THAT(run("compute_image_mean", {"db", "mean"}),
              HasSubstr("mean_value channel [0]: 77.75"));
  BlobProto mean;
  ReadBinaryProto("mean", mean);
  EXPECT_EQ(mean.height(), 2);
  EXPECT_THAT(mean.data(), ElementsAre(38, 99.5, 64.5, 109));
}

TEST_F(DataTools, ExtractsEachRecordOnce) {
  folder.write("list", "gray.png 1\nrgb.png 2\ngray.png 3");
  write_model(R"(layer { name: "in" type: "ImageData" top: "x" top: "y"
                         image_data_param { source: "list" batch_size: 2 is_color: false } })");
  run("caffeine", {"extract", "--model=net", "--weights=w.caffemodel", "fc,y", "fc.npy,y.npy"});
  io::NpyReader features("fc.npy"), labels("y.npy");
  EXPECT_EQ(features.shape(), (Shape{3, 2}));
  EXPECT_THAT(features.read(6), ElementsAre(350, 0, 272, 0, 350, 0));
  EXPECT_THAT(labels.read(3), ElementsAre(1, 2, 3));
  labels.require_end();
  run("extract_features", {"w.caffemodel", "net", "fc", "db", "1", "lmdb", "CPU"});
  EXPECT_THAT(take(), ElementsAre("0000000000 0 2x1x1 350 0", "0000000001 0 2x1x1 272 0"));
}

TEST_F(DataTools, ClassifiesWithTheScaleAndMeanOfTraining) {
  write_model("input: 'x' input_dim: [10, 1, 2, 2]");
  folder.write("labels", "bright\r\ndark\r\n");
  Words arguments{"net", "w.caffemodel", "-", "labels", "gray.png"};
  EXPECT_THAT(
      run("classification", arguments),
      AllOf(HasSubstr("mean 5, scale 0.01"), HasSubstr("3.3000 - \"bright\"\n0.0000 - \"dark\"")));
  arguments.emplace_back("--scale=-1");
  EXPECT_THAT(run("classification", arguments), HasSubstr("\"dark\"\n-330.0000 - \"bright\""));
}

TEST_F(DataTools, UpgradesEachKindOfFile) {
  run("caffeine", {"upgrade", folder.write("old", "layers { type: RELU }"), "new"});
  EXPECT_THAT(folder.read("new"), HasSubstr("layer {\n  type: \"ReLU\""));
  run("caffeine", {"upgrade", folder.write("old", "solver_type: ADAM"), "new"});
  EXPECT_EQ(folder.read("new"), "type: \"Adam\"\n");
  EXPECT_THAT(run("upgrade_net_proto_text", {"old", "new"}, 1), HasSubstr("old:1"));
  write_model("");
  run("caffeine", {"upgrade", "w.caffemodel", "w.h5"});
  run("upgrade_net_proto_binary", {"w.h5", "back"});
  EXPECT_THAT(ReadWeights("back").back().blobs.at(0).data(), ElementsAre(1, 1, 1, 1, 0, 0, 0, 0));
}

}  // namespace
}  // namespace caffeine::test
