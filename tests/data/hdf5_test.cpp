#include "io/hdf5.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <csignal>
#include <numeric>
#include <set>

#include "caffeine/solver.hpp"
#include "data/hdf5_arrays.hpp"
#include "io/hdf5_snapshots.hpp"
#include "support/devices.hpp"
#include "support/nets.hpp"
#include "support/temp_dir.hpp"

namespace caffeine::test {
namespace {

using io::hdf5::File;
using testing::ElementsAre;

class Hdf5 : public OnEachDevice {
 protected:
  // Row i has y = first + i, and x = 2y and 2y + 1.
  std::string table(int first, int rows, int x_rows = -1) const {
    std::vector<double> x(2 * size_t(rows) + 2);
    std::vector<int32_t> y(rows);
    std::iota(x.begin(), x.end(), 2 * first);
    std::iota(y.begin(), y.end(), first);
    File file;
    file.add_dataset("x", {x_rows < 0 ? rows : x_rows, 2}, DType::f64, x.data());
    file.add_dataset("y", {rows}, DType::i32, y.data());
    const std::string path = folder.path(fmt::format("table {}.h5", first));
    file.save(path);
    return path + "\r\n";
  }
  std::string reader(const std::string& list, const std::string& fields) const {
    return fmt::format(
        "name: 'in' type: 'HDF5Data' top: 'x' top: 'y' hdf5_data_param {{ source: '{}' {} }}",
        folder.write("list", list), fields);
  }
  static std::unique_ptr<Net> net_of(const std::string& text, uint64_t seed = 1) {
    return make_net(text, {{.device = device(), .seed = seed}});
  }
  static Values next_labels(data::ArraySource& source) {
    Blob x(source.shapes()[0]), y(source.shapes()[1]);
    source.next({&x, &y});
    for (int i = 0; i < y.count(); ++i) EXPECT_EQ(x.cpu_data()[2 * i + 1], 2 * y.cpu_data()[i] + 1);
    return y.data_values();
  }

  TempDir folder;
};
INSTANTIATE_ON_EACH_DEVICE(Hdf5);

TEST_P(Hdf5, ShuffledRowsDoNotDependOnHowManyAreInMemory) {
  const LayerParameter layer =
      ParseLayer(reader(table(0, 9) + table(9, 0) + table(10, 12), "batch_size: 21 shuffle: true"));
  data::Hdf5Arrays whole(layer, 3), streamed(layer, 3, 50);
  std::set<Values> passes;
  for (int pass = 0; pass < 4; ++pass) {
    data::Hdf5Arrays resumed(layer, 4);
    resumed.seek(whole.records_read(), 3);
    const Values labels = *passes.insert(next_labels(whole)).first;
    EXPECT_EQ(std::set(labels.begin(), labels.end()).size(), 21);
    EXPECT_EQ(next_labels(streamed), labels);
    EXPECT_EQ(next_labels(resumed), labels);
  }
  EXPECT_EQ(passes.size(), 4);
}

TEST_P(Hdf5, DataLayerNamesWhatIsWrong) {
  const auto open = [&](const std::string& list) {
    net_of("layer {" + reader(list, "batch_size: 1") + "}");
  };
  EXPECT_ERROR(open(table(0, 2) + "gone.h5"), "list:2: gone.h5: cannot read");
  EXPECT_ERROR(open(table(0, 2, 3)), "dataset \"y\" has 2 rows, but \"x\" has 3");
  EXPECT_ERROR(open(folder.write("text.h5", "text")), "HDF5 reports");
  File().save(folder.path("empty.h5"));
  EXPECT_ERROR(open(folder.path("empty.h5")), "it has no dataset \"x\"");
  EXPECT_ERROR(open(folder.read("empty.h5")), "expected a text file that lists");
}

TEST_P(Hdf5, OutputLayerKeepsEveryBatchEvenIfTheDiskFills) {
  const std::string output = folder.write("out.h5", "older");
  const auto net = net_of("layer {" + reader(table(0, 3), "batch_size: 2") +
                          "} layer { name: 'out' type: 'HDF5Output' bottom: 'x' bottom: 'y' "
                          "hdf5_output_param { file_name: '" +
                          output + "' } }");
  EXPECT_EQ(folder.read("out.h5"), "older");
  for (int pass = 0; pass < 3; ++pass) net->Forward();
  EXPECT_LT(std::filesystem::file_size(output), 20'000);

  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit full{std::filesystem::file_size(output), usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &full);
  EXPECT_ERROR(net->Forward(), "File too large");
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);

  const File file(output, File::Mode::read);
  EXPECT_EQ(file.dataset("data").shape(), (Shape{6, 2, 1, 1}));
  Values labels(6);
  file.dataset("label").read(DType::f64, labels.data());
  EXPECT_THAT(labels, ElementsAre(0, 1, 2, 0, 1, 2));
}

TEST_P(Hdf5, WeightsKeepAwkwardAndRepeatedNames) {
  NetParameter net;
  const std::vector<std::string> names{"a", "a/0", "a", "", ".", "a#0000002", "/b//", "a"};
  for (size_t i = 0; i < names.size(); ++i) {
    LayerParameter& layer = *net.add_layer();
    layer.set_name(names[i]);
    layer.add_blobs()->add_data(static_cast<float>(i));
  }
  io::write_hdf5(net, folder.path("w.h5"));
  std::map<std::string, Values> found;
  for (const LayerWeights& layer : ReadWeights(folder.path("w.h5"))) {
    found[layer.name].push_back(layer.blobs.at(0).data(0));
  }
  EXPECT_EQ(found, (std::map<std::string, Values>{{"a", {0, 2, 7}},
                                                  {"a/0", {1}},
                                                  {"", {3}},
                                                  {".", {4}},
                                                  {"a#0000002", {5}},
                                                  {"/b//", {6}}}));
  folder.write("w.h5", folder.read("w.h5").substr(0, 3000));
  EXPECT_ERROR(ReadWeights(folder.path("w.h5")), "truncated");
}

TEST_P(Hdf5, WeightsMayLeaveOutSharedBlobsAsCaffesDo) {
  File file;
  const float weight = 2, first_bias = 3, second_bias = 5;
  for (const char* group : {"data", "data/a", "data/a/b"}) file.add_group(group);
  file.add_dataset("data/a/0", {1, 1}, DType::f32, &weight);
  file.add_dataset("data/a/1", {1}, DType::f32, &first_bias);
  file.add_dataset("data/a/b/1", {1}, DType::f32, &second_bias);
  file.save(folder.path("w.h5"));
  const auto net = net_of(R"(input: "x" input_shape { dim: [1, 1] }
      layer { name: "a" type: "InnerProduct" bottom: "x" top: "a" param { name: "w" }
              inner_product_param { num_output: 1 } }
      layer { name: "a/b" type: "InnerProduct" bottom: "a" top: "b" param { name: "w" }
              inner_product_param { num_output: 1 } })");
  EXPECT_THAT(net->CopyTrainedLayersFrom(folder.path("w.h5")).missing, testing::IsEmpty());
  EXPECT_THAT(net->Forward()[0]->data_values(), ElementsAre(2 * 3 + 5));
}

TEST_P(Hdf5, ResumingEqualsNeverHavingStopped) {
  const std::string net =
      folder.write("net", "layer {" + reader(table(0, 5), "batch_size: 2 shuffle: true") + R"(}
      layer { name: "drop" type: "Dropout" bottom: "x" top: "x" }
      layer { name: "block/fc" type: "InnerProduct" bottom: "x" top: "fc"
              inner_product_param { num_output: 5 weight_filler { type: "xavier" } } }
      layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "y" })");
  const SolverParameter param = ParseSolver(fmt::format(
      "net: '{}' snapshot_prefix: '{}' base_lr: 0.01 momentum: 0.9 lr_policy: 'fixed' max_iter: 6 "
      "snapshot: 3 snapshot_format: HDF5 snapshot_diff: true",
      net, folder.path("run")));
  const auto train = [&](const std::string& state) {
    Solver solver(param, {{.device = device(), .deterministic = true}});
    solver.Solve(state);
    return solver.net()->learnable_params()[0]->data_values();
  };
  const Values straight = train("");
  EXPECT_EQ(train(folder.path("run_iter_3.solverstate.h5")), straight);
  EXPECT_ERROR(train(folder.path("run_iter_3.caffemodel.h5")), "expected a .solverstate.h5");
}

}  // namespace
}  // namespace caffeine::test
