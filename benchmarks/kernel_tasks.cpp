#include "kernel_tasks.hpp"

namespace caffeine::benchmarks {
namespace {

using namespace ops;

struct NetSizes {
  std::string name;
  bool normalised;
  std::vector<ConvSizes> layers;  // each distinct one; the first reads the net's input
};

// {items, channels, image, filters, kernel, stride, pad, groups, dilation, real channels}
// clang-format off
const std::vector<NetSizes> kNets{
    {"lenet", false, {{64, 8, 28, 24, 5, 1, 0, 1, 1, 1}, {64, 24, 12, 56, 5}, {64, 896, 1, 504},
     {64, 504, 1, 16}}},
    {"cifar_quick", false, {{100, 8, 32, 32, 5, 1, 2, 1, 1, 3}, {100, 32, 16, 32, 5, 1, 2},
     {100, 32, 8, 64, 5, 1, 2}, {100, 1024, 1, 64}, {100, 64, 1, 16}}},
    {"alexnet", false, {{256, 48, 57, 96, 3}, {256, 96, 27, 256, 5, 1, 2, 2},
     {256, 256, 13, 384, 3, 1, 1}, {256, 384, 13, 384, 3, 1, 1, 2},
     {256, 384, 13, 256, 3, 1, 1, 2}, {256, 9216, 1, 4096}, {256, 4096, 1, 4096},
     {256, 4096, 1, 1000}}},
    {"googlenet", false, {{128, 16, 115, 64, 4, 1, 0, 1, 1, 12}, {128, 64, 56, 64},
     {128, 64, 56, 192, 3, 1, 1}, {128, 192, 28, 64}, {128, 192, 28, 96},
     {128, 96, 28, 128, 3, 1, 1}, {128, 192, 28, 16}, {128, 16, 28, 32, 5, 1, 2},
     {128, 192, 28, 32}, {128, 256, 28, 128}, {128, 128, 28, 192, 3, 1, 1}, {128, 256, 28, 32},
     {128, 32, 28, 96, 5, 1, 2}, {128, 256, 28, 64}, {128, 480, 14, 192}, {128, 480, 14, 96},
     {128, 96, 14, 208, 3, 1, 1}, {128, 480, 14, 16}, {128, 16, 14, 48, 5, 1, 2},
     {128, 480, 14, 64}, {128, 512, 14, 160}, {128, 512, 14, 112}, {128, 112, 14, 224, 3, 1, 1},
     {128, 512, 14, 24}, {128, 24, 14, 64, 5, 1, 2}, {128, 512, 14, 64}, {128, 512, 14, 128},
     {128, 128, 14, 256, 3, 1, 1}, {128, 512, 14, 144}, {128, 144, 14, 288, 3, 1, 1},
     {128, 512, 14, 32}, {128, 32, 14, 64, 5, 1, 2}, {128, 528, 14, 256}, {128, 528, 14, 160},
     {128, 160, 14, 320, 3, 1, 1}, {128, 528, 14, 32}, {128, 32, 14, 128, 5, 1, 2},
     {128, 528, 14, 128}, {128, 832, 7, 256}, {128, 832, 7, 160}, {128, 160, 7, 320, 3, 1, 1},
     {128, 832, 7, 32}, {128, 32, 7, 128, 5, 1, 2}, {128, 832, 7, 128}, {128, 832, 7, 384},
     {128, 832, 7, 192}, {128, 192, 7, 384, 3, 1, 1}, {128, 832, 7, 48},
     {128, 48, 7, 128, 5, 1, 2}, {128, 1024, 1, 1000}}},
    {"mobilenet", true, {{128, 16, 113, 32, 2, 1, 0, 1, 1, 12}, {128, 32, 112, 32, 3, 1, 1, 32},
     {128, 32, 112, 64}, {128, 64, 112, 64, 3, 2, 1, 64}, {128, 64, 56, 128},
     {128, 128, 56, 128, 3, 1, 1, 128}, {128, 128, 56, 128}, {128, 128, 56, 128, 3, 2, 1, 128},
     {128, 128, 28, 256}, {128, 256, 28, 256, 3, 1, 1, 256}, {128, 256, 28, 256},
     {128, 256, 28, 256, 3, 2, 1, 256}, {128, 256, 14, 512}, {128, 512, 14, 512, 3, 1, 1, 512},
     {128, 512, 14, 512}, {128, 512, 14, 512, 3, 2, 1, 512}, {128, 512, 7, 1024},
     {128, 1024, 7, 1024, 3, 1, 1, 1024}, {128, 1024, 7, 1024}, {128, 1024, 1, 1000}}},
    {"resnet50", true, {{128, 16, 115, 64, 4, 1, 0, 1, 1, 12}, {128, 64, 56, 256},
     {128, 64, 56, 64}, {128, 64, 56, 64, 3, 1, 1}, {128, 256, 56, 64}, {128, 256, 56, 512, 1, 2},
     {128, 256, 56, 128, 1, 2}, {128, 128, 28, 128, 3, 1, 1}, {128, 128, 28, 512},
     {128, 512, 28, 128}, {128, 512, 28, 1024, 1, 2}, {128, 512, 28, 256, 1, 2},
     {128, 256, 14, 256, 3, 1, 1}, {128, 256, 14, 1024}, {128, 1024, 14, 256},
     {128, 1024, 14, 2048, 1, 2}, {128, 1024, 14, 512, 1, 2}, {128, 512, 7, 512, 3, 1, 1},
     {128, 512, 7, 2048}, {128, 2048, 7, 512}, {128, 2048, 1, 1000}}},
    {"vgg16", false, {{64, 8, 224, 64, 3, 1, 1, 1, 1, 3}, {64, 64, 224, 64, 3, 1, 1},
     {64, 64, 112, 128, 3, 1, 1}, {64, 128, 112, 128, 3, 1, 1}, {64, 128, 56, 256, 3, 1, 1},
     {64, 256, 56, 256, 3, 1, 1}, {64, 256, 28, 512, 3, 1, 1}, {64, 512, 28, 512, 3, 1, 1},
     {64, 512, 14, 512, 3, 1, 1}, {64, 25088, 1, 4096}, {64, 4096, 1, 4096}, {64, 4096, 1, 1000}}},
};
// clang-format on

void add_training(std::vector<KernelTask>& tasks, const ConvSizes& sizes, bool normalised,
                  bool first) {
  const bool moments = normalised && sizes.image.height > 1;
  tasks.push_back({sizes, ConvPass::forward, moments ? kMoments : kBias | kRelu});
  if (!first) {
    tasks.push_back(
        {sizes, ConvPass::data, moments ? kOptionalMask | kSums | kPartner : kGate | kSums});
  }
  tasks.push_back({sizes, ConvPass::weights});
}

std::vector<KernelTask> default_set() {
  std::vector<KernelTask> tasks;
  add_training(tasks, {64, 896, 1, 504}, false, false);
  add_training(tasks, {100, 1024, 1, 64}, false, false);
  tasks.push_back({{1, 512, 14, 512}, ConvPass::forward, kBias | kRelu});
  add_training(tasks, {100, 32, 16, 32, 5, 1, 2}, false, false);
  add_training(tasks, {64, 8, 224, 64, 3, 1, 1, 1, 1, 3}, false, true);
  add_training(tasks, {128, 128, 56, 128, 3, 1, 1, 128}, true, false);
  return tasks;
}

std::map<std::string, std::vector<KernelTask>> make_sets() {
  std::map<std::string, std::vector<KernelTask>> sets{{"default", default_set()}};
  for (const NetSizes& net : kNets) {
    for (ConvSizes sizes : net.layers) {
      std::vector<KernelTask>& training = sets[net.name];
      add_training(training, sizes, net.normalised, training.empty());
      sizes.items = 1;
      sets[net.name + "-1"].push_back({sizes, ConvPass::forward, kBias | kRelu});
    }
  }
  return sets;
}

}  // namespace

const std::map<std::string, std::vector<KernelTask>>& kernel_task_sets() {
  static const auto sets = make_sets();
  return sets;
}

}  // namespace caffeine::benchmarks
