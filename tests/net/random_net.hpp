#pragma once

#include <fmt/core.h>

#include <array>
#include <random>
#include <string>
#include <vector>

namespace caffeine::test {

// The text of a shallow net of random layers and shapes, with fan-out, in-place names, frozen
// parameters and several losses.
class RandomNet {
 public:
  enum class Layers { common, all };

  explicit RandomNet(uint64_t seed, Layers layers = Layers::common) : random_(seed) {
    const int batch = pick({3, 4, 5});
    blobs_.push_back({"x", pick({1, 3, 8, 12}), pick({7, 8, 11})});
    text_ = fmt::format(
        "force_backward: {}\n"
        "layer {{ name: 'in' type: 'Input' top: 'x' top: 'label' input_param {{ shape {{ dim: [{}, "
        "{}, {}, {}] }} "
        "shape {{ dim: {} }} }} }}\n",
        chance(25), batch, blobs_[0].channels, blobs_[0].side, blobs_[0].side, batch);
    convolve(0);
    for (int steps = pick({4, 6, 8}); steps > 0; --steps)
      layers == Layers::all&& chance(50) ? add_uncommon() : add_something();
    for (size_t i = 0; i < blobs_.size(); ++i) {
      if (blobs_[i].read) continue;
      layer("InnerProduct", {blobs_[i].name}, fmt::format("score{}", i),
            fmt::format("inner_product_param {{ num_output: 5 transpose: {} weight_filler {{ type: "
                        "'xavier' }} }}",
                        chance(20)));
      layer("SoftmaxWithLoss", {fmt::format("score{}", i), "label"}, fmt::format("loss{}", i), "");
    }
  }

  const std::string& text() const { return text_; }

 private:
  struct Named {
    std::string name;
    int channels;  // 0 for a slice, which only its Concat reads
    int side;
    bool read = false;
  };

  int pick(std::initializer_list<int> choices) {
    return choices.begin()[random_() % choices.size()];
  }
  bool chance(unsigned percent) { return random_() % 100 < percent; }

  void layer(const std::string& type, const std::vector<std::string>& bottoms,
             const std::string& top, const std::string& settings) {
    text_ += fmt::format("layer {{ name: '{}{}' type: '{}' top: '{}'", type, layers_++, type, top);
    for (const std::string& bottom : bottoms) text_ += fmt::format(" bottom: '{}'", bottom);
    text_ += fmt::format(" {} }}\n", settings);
  }

  // Returns the new blob.
  size_t apply(const std::string& type, const std::vector<size_t>& from, int channels, int side,
               const std::string& settings) {
    std::vector<std::string> bottoms;
    for (const size_t i : from) {
      bottoms.push_back(blobs_[i].name);
      blobs_[i].read = true;
    }
    blobs_.push_back({fmt::format("b{}", blobs_.size()), channels, side});
    layer(type, bottoms, blobs_.back().name, settings);
    return blobs_.size() - 1;
  }

  size_t keep_shape(const std::string& type, size_t from, const std::string& settings = "") {
    if (from == 0 || chance(30))
      return apply(type, {from}, blobs_[from].channels, blobs_[from].side, settings);
    layer(type, {blobs_[from].name}, blobs_[from].name, settings);
    blobs_[from].read = false;
    return from;
  }

  std::string frozen_sometimes() { return chance(15) ? "param { lr_mult: 0 } " : ""; }

  size_t convolve(size_t from, int outputs = 0) {
    const Named in = blobs_[from];
    const bool same_size = outputs > 0;
    int group = 1;
    if (!same_size) {
      group = chance(20) ? in.channels : in.channels % 2 == 0 && chance(20) ? 2 : 1;
      outputs = group > 2 ? group : pick({6, 8, 16, 20});
    }
    const int kernel = pick({1, 3, 3});
    const int stride = !same_size && in.side > 4 && chance(25) ? 2 : 1;
    const bool up = !same_size && in.side < 8 && chance(20);
    const int side = up ? stride * (in.side - 1) + 1 : (in.side - 1) / stride + 1;
    const std::string frozen = frozen_sometimes();
    const bool bias = chance(60);
    return apply(
        up ? "Deconvolution" : "Convolution", {from}, outputs, side,
        frozen +
            fmt::format(
                "convolution_param {{ num_output: {} kernel_size: {} pad: {} stride: {} group: {} "
                "bias_term: {} weight_filler {{ type: 'xavier' }} }}",
                outputs, kernel, kernel / 2, stride, group, bias));
  }

  size_t normalize(size_t from) {
    from = keep_shape(
        "BatchNorm", from,
        fmt::format("batch_norm_param {{ eps: 0.01 use_global_stats: {} }}", chance(30)));
    const std::string frozen = frozen_sometimes();
    return chance(80)
               ? keep_shape("Scale", from,
                            frozen + fmt::format("scale_param {{ bias_term: {} }}", chance(80)))
               : from;
  }

  size_t activate(size_t from) {
    if (chance(70)) return keep_shape("ReLU", from);
    constexpr std::array kOthers{"PReLU", "Sigmoid", "TanH", "Dropout", "Bias"};
    return keep_shape(kOthers[random_() % kOthers.size()], from);
  }

  void pool(size_t from) {
    const Named in = blobs_[from];
    const int kernel = pick({2, 3});
    const int stride = in.side > 5 ? pick({1, 2}) : 1;
    const int pad = kernel == 3 ? pick({0, 1}) : 0;
    int side = (in.side + 2 * pad - kernel + stride - 1) / stride + 1;
    if (pad > 0 && (side - 1) * stride >= in.side + pad) --side;
    const size_t pooled =
        apply("Pooling", {from}, in.channels, side,
              fmt::format("pooling_param {{ pool: {} kernel_size: {} stride: {} pad: {} }}",
                          chance(60) ? "MAX" : "AVE", kernel, stride, pad));
    if (chance(30)) activate(pooled);
  }

  void add_residual(size_t from) {
    const Named in = blobs_[from];
    size_t branch = convolve(from, in.channels);
    if (chance(60)) branch = normalize(branch);
    const char* settings = chance(70)   ? ""
                           : chance(50) ? "eltwise_param { operation: PROD }"
                                        : "eltwise_param { coeff: [1, -2] }";
    const size_t sum =
        apply("Eltwise", chance(50) ? std::vector{from, branch} : std::vector{branch, from},
              in.channels, in.side, settings);
    if (chance(70)) activate(sum);
  }

  void add_branches(size_t from) {
    std::vector<size_t> parts;
    if (chance(30)) parts.push_back(from);
    const bool whole_packs = chance(60);
    while (parts.size() < 2 || chance(30))
      parts.push_back(activate(convolve(from, whole_packs ? 8 : pick({3, 8, 13}))));
    int channels = 0;
    for (const size_t part : parts) channels += blobs_[part].channels;
    apply("Concat", parts, channels, blobs_[from].side, "");
  }

  void add_something() {
    size_t from = chance(80) ? blobs_.size() - 1 : random_() % blobs_.size();
    if (blobs_[from].channels == 0) from = blobs_.size() - 1;
    switch (random_() % 8) {
      case 0: activate(convolve(from)); break;
      case 1: activate(normalize(convolve(from))); break;
      case 2: activate(normalize(from)); break;
      case 3: add_residual(from); break;
      case 4: add_branches(from); break;
      case 5:
        keep_shape("LRN", from, fmt::format("lrn_param {{ local_size: {} }}", pick({3, 5, 7})));
        break;
      default:
        if (blobs_[from].side > 3) pool(from);
    }
  }

  // Cuts a blob in two, changes one part, and joins them again in the other order.
  void slice_and_join(size_t from) {
    const Named in = blobs_[from];
    const int axis = in.channels > 1 && chance(70) ? 1 : pick({0, 2, 3});
    const int point = axis == 1 ? std::min(pick({3, 8}), in.channels - 1) : 1;
    if (axis > 1 && in.side == 1) return;
    const std::string other = fmt::format("rest{}", blobs_.size());
    size_t part = apply(
        "Slice", {from}, 0, 0,
        fmt::format("top: '{}' slice_param {{ axis: {} slice_point: {} }}", other, axis, point));
    part = keep_shape("Swish", part);
    blobs_.push_back({other, 0, 0});
    apply("Concat", {blobs_.size() - 1, part}, in.channels, in.side,
          fmt::format("concat_param {{ axis: {} }}", axis));
  }

  void add_uncommon() {
    const size_t from = blobs_.size() - 1;
    const Named in = blobs_[from];
    constexpr std::array kCurves{"AbsVal", "BNLL", "ELU", "Swish"};
    switch (random_() % 6) {
      case 0: keep_shape(kCurves[random_() % kCurves.size()], from); break;
      case 1: apply("Tile", {from}, 2 * in.channels, in.side, "tile_param { tiles: 2 }"); break;
      case 2:
        apply("Permute", {from}, in.channels, in.side, "permute_param { order: [0, 1, 3, 2] }");
        break;
      case 3:
        if (in.side <= 3) break;
        pool(from);
        apply("Crop", {from, blobs_.size() - 1}, in.channels, blobs_.back().side, "");
        blobs_[blobs_.size() - 2].read = false;  // so that it gets a loss of its own
        break;
      default: slice_and_join(from);
    }
  }

  std::mt19937_64 random_;
  std::string text_;
  std::vector<Named> blobs_;
  int layers_ = 0;
};

}  // namespace caffeine::test
