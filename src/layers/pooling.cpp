// Pooling, SPP and LRN.
#include "layers/op_layer.hpp"
#include "layers/spatial_fields.hpp"
#include "ops/pyramid.hpp"

namespace caffeine {
namespace {

void require_images(const Blob& input, const std::string& name) {
  if (input.num_axes() == 4 && input.count(2) <= INT32_MAX) return;
  fail("{} has shape {}; expected 4 axes, and planes of under 2^31", name,
       to_string(input.shape()));
}

std::array<ops::Window, 2> windows_over(const Blob& input, const std::string& name,
                                        const Shape& kernel, const Shape& stride, const Shape& pad,
                                        bool rounds_up) {
  require(element_count(kernel) <= INT32_MAX, "a kernel of {} is over the limit of 2^31 cells",
          to_string(kernel));

  std::array<ops::Window, 2> axes;
  for (int i = 0; i < 2; ++i) {
    const int64_t extent = input.shape(2 + i);
    require(pad[i] < kernel[i], "pad ({}) must be smaller than the kernel ({})", pad[i], kernel[i]);
    const int64_t room = extent + 2 * pad[i] - kernel[i] + (rounds_up ? stride[i] - 1 : 0);
    require(room >= 0, "the kernel ({}) is too large for a size of {} in {}", kernel[i], extent,
            name);
    int64_t outputs = room / stride[i] + 1;
    if (pad != Shape{0, 0} && (outputs - 1) * stride[i] >= extent + pad[i]) --outputs;
    axes[i] = {static_cast<int>(extent), static_cast<int>(outputs), static_cast<int>(kernel[i]),
               static_cast<int>(pad[i]), Divisor(stride[i])};
  }
  return axes;
}

template <class Param>
ops::PoolOp::Kind kind_of(const Param& param, Phase phase) {
  using Kind = ops::PoolOp::Kind;
  if (param.pool() == Param::STOCHASTIC) return phase == TRAIN ? Kind::drawn : Kind::expected;
  return param.pool() == Param::MAX ? Kind::max : Kind::average;
}

class PoolingLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {1, 1, 1, param().pool() == Param::MAX ? 2 : 1}; }
  bool top_has_gradient(int top) const override { return top == 0; }

 private:
  using Param = caffe::PoolingParameter;
  const Param& param() const { return layer_param_.pooling_param(); }

  bool rounds_up() const {
    const bool by_round_mode = param().round_mode() == Param::CEIL;
    require(!param().has_ceil_mode() || !param().has_round_mode() ||
                param().ceil_mode() == by_round_mode,
            "ceil_mode and round_mode disagree; give one of them");
    return param().ceil_mode() && by_round_mode;
  }

  std::array<ops::Window, 2> windows(const Blob& input) const {
    const Param& p = param();
    require_images(input, bottom_name(0));
    const auto list = [](bool has, int64_t value) {
      return std::vector<int64_t>(has ? 1 : 0, value);
    };
    const SpatialField kernel_field{
        "kernel_size", "kernel", list(p.has_kernel_size(), p.kernel_size()),
        given(p.has_kernel_h(), p.kernel_h()), given(p.has_kernel_w(), p.kernel_w())};
    const Shape stride =
        SpatialField{"stride", "stride", list(p.has_stride(), p.stride()),
                     given(p.has_stride_h(), p.stride_h()), given(p.has_stride_w(), p.stride_w())}
            .sizes(2, 1);
    const Shape pad = SpatialField{"pad", "pad", list(p.has_pad(), p.pad()),
                                   given(p.has_pad_h(), p.pad_h()), given(p.has_pad_w(), p.pad_w())}
                          .sizes(2, 0);
    require(
        !p.global_pooling() || (!p.has_kernel_size() && !p.has_kernel_h() && !p.has_kernel_w() &&
                                pad == Shape{0, 0} && stride == Shape{1, 1}),
        "global_pooling takes no kernel size, stride or pad");
    const Shape kernel = p.global_pooling() ? Shape{input.height(), input.width()}
                                            : kernel_field.sizes(2, std::nullopt);
    return windows_over(input, bottom_name(0), kernel, stride, pad, rounds_up());
  }

  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    const auto [rows, cols] = windows(*bottom[0]);
    for (Blob* blob : top)
      blob->Reshape(bottom[0]->num(), bottom[0]->channels(), rows.outputs, cols.outputs);
  }

  std::shared_ptr<ops::Op> make_op(const Blobs& bottom, const Blobs& top) const override {
    const auto [rows, cols] = windows(*bottom[0]);
    return std::make_shared<ops::PoolOp>(kind_of(param(), layer_param_.phase()), rows, cols,
                                         top.size() > 1);
  }
};

class SppLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {1, 1, 1, 1}; }

 private:
  std::vector<std::array<ops::Window, 2>> levels_of(const Blob& input) const {
    require_images(input, bottom_name(0));
    const uint32_t height = layer_param_.spp_param().pyramid_height();
    require(height > 0, "pyramid_height is missing or 0");
    std::vector<std::array<ops::Window, 2>> levels;
    for (int64_t bins = 1; levels.size() < height; bins *= 2) {
      Shape kernel;
      Shape pad;
      for (const int64_t size : {input.height(), input.width()}) {
        kernel.push_back(ceil_div(size, bins));
        pad.push_back((kernel.back() * bins - size + 1) / 2);
        require(pad.back() < kernel.back(),
                "pyramid_height is {}, but a size of {} in {} does not fill {} bins", height, size,
                bottom_name(0), bins);
      }
      levels.push_back(windows_over(input, bottom_name(0), kernel, kernel, pad, true));
    }
    return levels;
  }

  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    int64_t cells = 0;
    const auto levels = levels_of(*bottom[0]);
    for (const auto& [rows, cols] : levels) cells += int64_t{rows.outputs} * cols.outputs;
    Shape shape{bottom[0]->num(), bottom[0]->channels() * cells};
    if (levels.size() == 1) shape.resize(4, 1);
    top[0]->Reshape(shape);
  }

  std::shared_ptr<ops::Op> make_op(const Blobs& bottom, const Blobs& /*top*/) const override {
    const auto op = std::make_shared<ops::PyramidOp>();
    for (const auto& [rows, cols] : levels_of(*bottom[0]))
      op->add_level(kind_of(layer_param_.spp_param(), layer_param_.phase()), rows, cols);
    return op;
  }
};

class LrnLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {1, 1, 1, 1}; }

 private:
  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    const uint32_t size = layer_param_.lrn_param().local_size();
    require(size % 2 == 1 && size < SpatialField::kLargest,
            "local_size is {}; expected an odd number below 2^24", size);
    require(bottom[0]->num_axes() == 4, "{} has {} axes; expected 4", bottom_name(0),
            bottom[0]->num_axes());
    top[0]->ReshapeLike(*bottom[0]);
  }

  std::shared_ptr<ops::Op> make_op(const Blobs& /*bottom*/, const Blobs& /*top*/) const override {
    const caffe::LRNParameter& p = layer_param_.lrn_param();
    const bool across = p.norm_region() == caffe::LRNParameter::ACROSS_CHANNELS;
    const double size = p.local_size();
    return std::make_shared<ops::LrnOp>(
        ops::LrnRule{.across_channels = across,
                     .radius = static_cast<int>(p.local_size() / 2),
                     .k = across ? p.k() : 1,
                     .weight = p.alpha() / (across ? size : size * size),
                     .beta = p.beta()});
  }
};

CAFFEINE_REGISTER_LAYER("Pooling", PoolingLayer);
CAFFEINE_REGISTER_LAYER("SPP", SppLayer);
CAFFEINE_REGISTER_LAYER("LRN", LrnLayer);

}  // namespace
}  // namespace caffeine
