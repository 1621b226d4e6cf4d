// Shuffling, augmentation, ImageData and WindowData, through whole nets.
#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "data/fixtures.hpp"
#include "data/image.hpp"
#include "data/reader_fixture.hpp"
#include "support/nets.hpp"

namespace caffeine::data {
namespace {

using test::Values;
using testing::ElementsAre;

class ImageLayers : public ReaderFixture, public testing::WithParamInterface<Device> {
 protected:
  void SetUp() override {
    if (GetParam().is_gpu()) {
      SKIP_WITHOUT_GPU();
    }
  }
  static std::unique_ptr<Net> net_of(const std::string& layer) {
    return test::make_net("layer { name: 'in' top: 'x' top: 'y' " + layer + "}",
                          {{.device = GetParam()}});
  }
  std::string data_layer(const std::string& fields, const std::string& transform = "") const {
    return fmt::format("type: 'Data' transform_param {{ {} }} data_param {{ source: '{}' {} }}",
                       transform, folder.path("db"), fields);
  }
  std::string list_layer(const std::string& list, const std::string& fields) const {
    for (const char* name : {"gray.png", "caf\xC3\xA9 au lait.png"}) {
      folder.write(name, test::fixture("gray.png"));
    }
    return fmt::format(
        "type: 'ImageData' image_data_param {{ source: '{}' root_folder: '{}/' {} }}",
        folder.write("list", list), folder.path(), fields);
  }
  // The image is 4 x 4, and every channel counts from 0 to 15.
  std::string window_layer(const std::string& windows, const std::string& fields,
                           const std::string& transform) const {
    std::vector<uint8_t> planes(16);
    std::iota(planes.begin(), planes.end(), 0);
    const std::string image =
        folder.write("an image.png", encode_image(planes.data(), {1, 4, 4}, Encoding::png));
    return fmt::format(
        "type: 'WindowData' transform_param {{ {} }} window_data_param {{ source: '{}' {} }}",
        transform, folder.write("windows", "# 0\r\n" + image + "\r\n3\n4\n4\n" + windows), fields);
  }
  static Values next(Net& net, int top) { return net.Forward()[top]->data_values(); }
  static Values part(const Values& values, int index, int size) {
    return {values.begin() + index * size, values.begin() + (index + 1) * size};
  }
  static void expect_exact_resume(const std::string& layer) {
    const auto straight = net_of(layer), resumed = net_of(layer);
    for (int i = 0; i < 5; ++i) {
      resumed->Forward();
      resumed->set_progress(straight->progress());
      ASSERT_EQ(next(*resumed, 0), next(*straight, 0));
      ASSERT_EQ(resumed->output_blobs()[1]->data_values(),
                straight->output_blobs()[1]->data_values());
    }
  }
};
INSTANTIATE_ON_EACH_DEVICE(ImageLayers);

TEST_P(ImageLayers, EachShuffledPassHasEveryRecordOnceInANewOrder) {
  for (const auto backend : {caffe::DataParameter::LMDB, caffe::DataParameter::LEVELDB}) {
    std::filesystem::remove_all(folder.path("db"));
    DatabaseWriter writer(folder.path("db"), backend);
    Values labels;
    for (int i = 0; i < 20; ++i) {
      writer.put(std::to_string(i), datum(i).SerializeAsString());
      labels.push_back(i);
    }
    writer.finish();
    const std::string fields = "shuffle: true backend: " + caffe::DataParameter::DB_Name(backend);
    const auto net = net_of(data_layer(fields + " batch_size: 20"));
    std::set<Values> orders;
    for (int pass = 0; pass < 3; ++pass) {
      EXPECT_THAT(*orders.insert(next(*net, 1)).first, testing::UnorderedElementsAreArray(labels));
    }
    EXPECT_EQ(orders.size(), 3);
    expect_exact_resume(data_layer(fields + " batch_size: 7",
                                   "random_shift: 1 random_resized_crop: true crop_size: 4"));
  }
}

TEST_P(ImageLayers, AShiftBringsZerosIntoView) {
  store({datum(11, 1, 2, 2)});
  const std::string layer =
      data_layer("backend: LMDB batch_size: 200", "random_shift: 1 mean_value: 10 scale: 2");
  const Values all = next(*net_of(layer), 0);
  std::set<Values> seen;
  for (int i = 0; i < 200; ++i) seen.insert(part(all, i, 4));
  EXPECT_EQ(seen, (std::set<Values>{{8, 0, 0, 0},
                                    {6, 8, 0, 0},
                                    {0, 6, 0, 0},
                                    {4, 0, 8, 0},
                                    {2, 4, 6, 8},
                                    {0, 2, 0, 6},
                                    {0, 0, 4, 0},
                                    {0, 0, 2, 4},
                                    {0, 0, 0, 2}}));
  EXPECT_THAT(part(next(*net_of(layer + " phase: TEST"), 0), 7, 4), ElementsAre(2, 4, 6, 8));
  EXPECT_ERROR(net_of(data_layer("backend: LMDB batch_size: 1", "random_shift: 2")),
               "random_shift is 2");
}

TEST_P(ImageLayers, AResizedCropOfTheWholeImageIsBilinear) {
  store({datum(0, 1, 2, 2)});
  const std::string transform = "random_resized_crop: true min_area: 1 max_aspect_ratio: 1";
  const std::string fields = "backend: LMDB batch_size: 1";
  EXPECT_THAT(next(*net_of(data_layer(fields, transform + " crop_size: 4 scale: 4")), 0),
              ElementsAre(0, 1, 3, 4, 2, 3, 5, 6, 6, 7, 9, 10, 8, 9, 11, 12));
  EXPECT_ERROR(net_of(data_layer(fields, transform)), "needs a crop_size");
}

TEST_P(ImageLayers, ResizedCropsStayInsideTheImageAndTheirLimits) {
  store({datum(0, 1, 60, 80)});
  constexpr int kBatch = 300;
  BatchReader reader = open(layer(kBatch, "random_resized_crop: true crop_size: 8 min_area: 0.25"));
  const auto batch = reader.next();
  const auto* warps =
      reinterpret_cast<const Warp*>(static_cast<const RawItem*>(batch->bytes) + kBatch);
  std::set<double> areas;
  for (const auto& [from, to] : std::span(warps, kBatch)) {
    EXPECT_TRUE(from.top >= 0 && from.left >= 0 && from.top + from.height <= 60 &&
                from.left + from.width <= 80);
    EXPECT_LE(std::abs(std::log(1.0 * from.width / from.height)), std::log(4.0 / 3) + 0.04);
    areas.insert(from.height * from.width / 4800.0);
  }
  EXPECT_NEAR(*areas.begin(), 0.25, 0.02);
  EXPECT_GT(*areas.rbegin(), 0.85);
}

TEST_P(ImageLayers, AWarpedBatchReachesAConvolutionInItsFormat) {
  store({datum(0, 3, 5, 6), datum(9, 3, 7, 4)});
  const std::string text =
      "layer { name: 'in' top: 'x' " +
      data_layer("backend: LMDB batch_size: 3",
                 "random_shift: 1 random_resized_crop: true crop_size: 6 mirror: true "
                 "mean_value: [1, 2, 3]") +
      R"(} layer { name: "conv" type: "Convolution" bottom: "x" top: "conv" convolution_param {
             num_output: 8 kernel_size: 3 weight_filler { type: "xavier" } } })";
  const Values want = next(*test::make_net(text, {{.plan = PlanKind::reference}}), 0);
  const auto got = [&](Precision precision) {
    return next(*test::make_net(text, test::fused({.device = GetParam(), .precision = precision})),
                0);
  };
  EXPECT_LE(test::conformance_error(got(Precision::fp32), want), 1);
  EXPECT_LT(test::relative_error(got(Precision::bf16), want), 0.01);
}

TEST_P(ImageLayers, ListsReadAsPeopleSaveThem) {
  const auto net = net_of(
      list_layer("\xEF\xBB\xBFgray.png 1 \r\n\r\n  caf\xC3\xA9 au lait.png\t 2.0\rgray.png  +4",
                 "batch_size: 4 is_color: false"));
  EXPECT_THAT(next(*net, 1), ElementsAre(1, 2, 4, 1));
  EXPECT_THAT(part(next(*net, 0), 0, 4), ElementsAre(0, 50, 100, 200));
  EXPECT_EQ(net->record_count(), 3);
}

TEST_P(ImageLayers, ListedImagesAreResizedAndShuffled) {
  const auto net = net_of(list_layer("gray.png 1", "new_height: 1 new_width: 2"));
  EXPECT_THAT(next(*net, 0), ElementsAre(50, 125, 50, 125, 50, 125));
  expect_exact_resume(list_layer("gray.png 1\ngray.png 2\ngray.png 3\ngray.png 4\ngray.png 5",
                                 "shuffle: true batch_size: 8 rand_skip: 5"));
}

TEST_P(ImageLayers, AListsFaultsAreNamedByLine) {
  EXPECT_ERROR(net_of(list_layer("gray.png 1\n\ngray.png shirt", "")),
               "list:3: the label is \"shirt\"");
  EXPECT_ERROR(net_of(list_layer("gray.png 1.5", "")), "the label is \"1.5\"");
  EXPECT_ERROR(net_of(list_layer("gray.png,1", "")), "expected a path, a blank and a label");
  EXPECT_ERROR(net_of(list_layer("gray.png 1\ngone.png 2", "")),
               "list:2: " + folder.path("gone.png"));
  EXPECT_ERROR(net_of(list_layer("gray.png 1", "new_width: 3")), "both or neither");
  EXPECT_ERROR(net_of(list_layer("gray.png 1\nlist 2", "batch_size: 9"))->Forward(),
               "list:2: list: the encoded image starts");
}

TEST_P(ImageLayers, WindowsComeAsBackgroundThenObjects) {
  const std::string layer = window_layer("3\n5 0.1 0 0 1 1\n7 0.9 1 2 2 3\n9 0.4 0 0 3 3\n",
                                         "batch_size: 4 bg_threshold: 0.3", "crop_size: 2");
  const auto net = net_of(layer);
  EXPECT_THAT(next(*net, 1), ElementsAre(0, 0, 0, 7));
  const Values pixels = next(*net, 0);
  EXPECT_THAT(part(pixels, 0, 4), ElementsAre(0, 1, 4, 5));
  EXPECT_THAT(part(pixels, 11, 4), ElementsAre(9, 10, 13, 14));
  expect_exact_resume(window_layer("3\n1 0 0 0 1 1\n1 0 1 1 3 2\n1 1 0 1 2 3", "batch_size: 8",
                                   "crop_size: 3 mirror: true"));
}

TEST_P(ImageLayers, AWindowsContextBeyondTheImageIsZero) {
  Blob mean(Shape{1, 3, 7, 7});
  mean.mutable_cpu_data()[mean.offset(0, 0, 3, 3)] = 100;
  BlobProto stored;
  mean.ToProto(&stored);
  WriteBinaryProto(stored, folder.path("mean"));
  // As in Caffe, the box -1 to 4 comes of the context, and its pixels 0 to 3 go to 1 to 3.
  const Values pixels =
      next(*net_of(window_layer("1\n1 1 0 0 2 2", "batch_size: 1 fg_fraction: 1 context_pad: 1",
                                "crop_size: 5 mean_file: '" + folder.path("mean") + "'")),
           0);
  EXPECT_THAT(part(pixels, 0, 5), testing::Each(0));
  EXPECT_THAT(part(pixels, 4, 5), testing::Each(0));
  EXPECT_THAT(part(pixels, 2, 5), testing::Pointwise(testing::DoubleNear(1e-5),
                                                     Values{0, 37.0 / 6, 7.5 - 100, 53.0 / 6, 0}));
}

TEST_P(ImageLayers, AWindowFilesFaultsAreNamedByLine) {
  const auto open_with = [&](const std::string& windows) {
    net_of(window_layer(windows, "batch_size: 4", "crop_size: 2"));
  };
  EXPECT_ERROR(open_with("1\n0 0.9 0 0 1 1"), "windows:7: the class is 0");
  EXPECT_ERROR(open_with("2\n1 0.9 0 0 1 1"), "the file ends");
  EXPECT_ERROR(open_with("1\n1 high 0 0 1 1"), "windows:7: the line is \"1 high");
  EXPECT_ERROR(open_with("1\n1 0.9 0 0 1 1"), "below bg_threshold");
  EXPECT_ERROR(open_with("2\n1 0.9 9 9 10 10\n1 0 0 0 1 1"), "outside the image");
}

}  // namespace
}  // namespace caffeine::data
