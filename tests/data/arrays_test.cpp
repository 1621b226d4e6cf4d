#include "support/devices.hpp"
#include "support/nets.hpp"

namespace caffeine::test {
namespace {

using testing::ElementsAre;

class ArrayLayers : public OnEachDevice {
 protected:
  static std::unique_ptr<Net> net_of(const std::string& layer) {
    return make_net("layer { name: 'in' top: 'x' top: 'y' " + layer + "}", {{.device = device()}});
  }
  static std::unique_ptr<Net> memory_net() {
    return net_of(
        "type: 'MemoryData' memory_data_param { batch_size: 2 channels: 2 height: 1 width: 1 }");
  }
  static void give_three_records(Net& net) {
    Blob data(Shape{3, 2}), labels(Shape{3}, DType::f64);
    data.set_data_values(Values{1, 2, 3, 4, 5, 6});
    labels.set_data_values(Values{7, 8, 9});
    net.SetInputArrays(data, labels);
  }
};
INSTANTIATE_ON_EACH_DEVICE(ArrayLayers);

TEST_P(ArrayLayers, DummyDataTakesOldSizesAndOneFillerForAll) {
  const auto net = net_of(R"(type: "DummyData" dummy_data_param {
      num: 2 channels: [1, 3] height: 1 width: 1 data_filler { value: 4 } })");
  const Blobs& tops = net->Forward();
  EXPECT_THAT(tops[0]->data_values(), ElementsAre(4, 4));
  EXPECT_EQ(tops[1]->shape(), (Shape{2, 3, 1, 1}));
  EXPECT_EQ(net->record_count(), std::nullopt);
}

TEST_P(ArrayLayers, DummyDataDrawsAnewAndResumes) {
  const std::string layer = R"(type: "DummyData" dummy_data_param {
      shape { dim: 5 } data_filler { type: "gaussian" } })";
  const auto net = net_of(layer);
  const Values first = net->Forward()[0]->data_values();
  EXPECT_NE(first, net->output_blobs()[1]->data_values());
  const auto resumed = net_of(layer);
  resumed->set_progress(net->progress());
  const Values second = net->Forward()[0]->data_values();
  EXPECT_NE(second, first);
  EXPECT_EQ(resumed->Forward()[0]->data_values(), second);
}

TEST_P(ArrayLayers, MemoryDataWrapsResumesAndRestarts) {
  const auto net = memory_net();
  give_three_records(*net);
  EXPECT_EQ(net->record_count(), 3);
  EXPECT_THAT(net->Forward()[1]->data_values(), ElementsAre(7, 8));
  const auto resumed = memory_net();
  resumed->set_progress(net->progress());
  give_three_records(*resumed);
  EXPECT_THAT(resumed->Forward()[0]->data_values(), ElementsAre(5, 6, 1, 2));
  give_three_records(*resumed);
  EXPECT_THAT(resumed->Forward()[1]->data_values(), ElementsAre(7, 8));
}

TEST_P(ArrayLayers, RefuseWhatDoesNotFit) {
  const auto net = memory_net();
  EXPECT_ERROR(net->Forward(), "SetInputArrays");
  EXPECT_ERROR(net->SetInputArrays(Blob(Shape{2, 3}), Blob(Shape{2})), "the data has shape");
  EXPECT_ERROR(net->SetInputArrays(Blob(Shape{2, 2}), Blob(Shape{3})), "3 labels for 2 records");
  EXPECT_ERROR(net->SetInputArrays(Blob(), Blob(), "other"), "no MemoryData layer \"other\"");
  EXPECT_ERROR(net_of("type: 'DummyData'"), "0 shape entries for 2 tops");
  EXPECT_ERROR(net_of("type: 'DummyData' dummy_data_param { shape {} data_filler { type: 'a' } }"),
               "unknown filler");
}

}  // namespace
}  // namespace caffeine::test
