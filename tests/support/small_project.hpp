#pragma once

#include <fmt/core.h>

#include <string>

#include "data/convert.hpp"
#include "support/temp_dir.hpp"

namespace caffeine::test {

// A folder with a database of 11 images in 3 classes and a net for it. The net has every kind of
// state: a data position, random crops and dropout, and running statistics.
class SmallProject : public TempDir {
 public:
  SmallProject() {
    using namespace std::string_literals;
    std::string images = "\0\0\x08\x03\0\0\0\x0b\0\0\0\x08\0\0\0\x08"s;
    std::string labels = "\0\0\x08\x01\0\0\0\x0b"s;
    for (int record = 0; record < 11; ++record) {
      labels += static_cast<char>(record % 3);
      for (int i = 0; i < 64; ++i) {
        images += static_cast<char>(i * i * (record % 3 + 1) % 97 + 5 * record);
      }
    }
    data::convert(*data::open_idx(write("images.idx", images), write("labels.idx", labels)),
                  path("db"));
    write("net.prototxt", R"(name: "small"
      layer { name: "data" type: "Data" top: "data" top: "label"
              transform_param { scale: 0.01 crop_size: 7 mirror: true }
              data_param { source: ")" +
                              path("db") + R"(" backend: LMDB batch_size: 4 } }
      layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
              convolution_param { num_output: 4 kernel_size: 3 weight_filler { type: "msra" } } }
      layer { name: "norm" type: "BatchNorm" bottom: "conv" top: "conv" }
      layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
      layer { name: "pool" type: "Pooling" bottom: "conv" top: "pool"
              pooling_param { pool: MAX kernel_size: 2 stride: 2 } }
      layer { name: "drop" type: "Dropout" bottom: "pool" top: "pool" }
      layer { name: "score" type: "InnerProduct" bottom: "pool" top: "score"
              inner_product_param { num_output: 3 weight_filler { type: "xavier" } } }
      layer { name: "loss" type: "SoftmaxWithLoss" bottom: "score" bottom: "label" top: "loss" }
      layer { name: "accuracy" type: "Accuracy" bottom: "score" bottom: "label" top: "accuracy"
              include { phase: TEST } })");
  }

  // Writes a solver for the net, whose snapshots are PREFIX_iter_N, and returns its path.
  std::string solver(const std::string& fields, const std::string& prefix = "run") const {
    return write("solver.prototxt",
                 fmt::format("net: '{}' snapshot_prefix: '{}' random_seed: 5 base_lr: 0.05 "
                             "lr_policy: 'step' stepsize: 5 gamma: 0.9 momentum: 0.9 {}",
                             path("net.prototxt"), path(prefix), fields));
  }

  // Replaces the first `from` in the net.
  void edit_net(const std::string& from, const std::string& to) const {
    std::string net = read("net.prototxt");
    write("net.prototxt", net.replace(net.find(from), from.size(), to));
  }

  bool has(const std::string& name) const { return std::filesystem::exists(path(name)); }
};

}  // namespace caffeine::test
