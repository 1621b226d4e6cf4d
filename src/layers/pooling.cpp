// Pooling and LRN.
#include "layers/op_layer.hpp"
#include "layers/spatial_fields.hpp"
#include "ops/pool.hpp"

namespace caffeine {
namespace {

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
    if (input.num_axes() != 4 || input.count(2) > INT32_MAX) {
      fail("{} has shape {}; expected 4 axes, and planes of under 2^31", bottom_name(0),
           to_string(input.shape()));
    }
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
    const bool padded = pad != Shape{0, 0};
    require(!p.global_pooling() || (!p.has_kernel_size() && !p.has_kernel_h() &&
                                    !p.has_kernel_w() && !padded && stride == Shape{1, 1}),
            "global_pooling takes no kernel size, stride or pad");
    const Shape kernel = p.global_pooling() ? Shape{input.height(), input.width()}
                                            : kernel_field.sizes(2, std::nullopt);
    require(element_count(kernel) <= INT32_MAX, "a kernel of {} is over the limit of 2^31 cells",
            to_string(kernel));

    std::array<ops::Window, 2> axes;
    for (int i = 0; i < 2; ++i) {
      const int64_t extent = input.shape(2 + i);
      require(pad[i] < kernel[i], "pad ({}) must be smaller than the kernel ({})", pad[i],
              kernel[i]);
      const int64_t room = extent + 2 * pad[i] - kernel[i] + (rounds_up() ? stride[i] - 1 : 0);
      require(room >= 0, "the kernel ({}) is too large for a size of {} in {}", kernel[i], extent,
              bottom_name(0));
      int64_t outputs = room / stride[i] + 1;
      if (padded && (outputs - 1) * stride[i] >= extent + pad[i]) --outputs;
      axes[i] = {static_cast<int>(extent), static_cast<int>(outputs), static_cast<int>(kernel[i]),
                 static_cast<int>(pad[i]), Divisor(stride[i])};
    }
    return axes;
  }

  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    const auto [rows, cols] = windows(*bottom[0]);
    for (Blob* blob : top)
      blob->Reshape(bottom[0]->num(), bottom[0]->channels(), rows.outputs, cols.outputs);
  }

  std::shared_ptr<ops::Op> make_op(const Blobs& bottom, const Blobs& top) const override {
    using Kind = ops::PoolOp::Kind;
    Kind kind = layer_param_.phase() == TRAIN ? Kind::drawn : Kind::expected;
    if (param().pool() != Param::STOCHASTIC)
      kind = param().pool() == Param::MAX ? Kind::max : Kind::average;
    const auto [rows, cols] = windows(*bottom[0]);
    return std::make_shared<ops::PoolOp>(kind, rows, cols, top.size() > 1);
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
CAFFEINE_REGISTER_LAYER("LRN", LrnLayer);

}  // namespace
}  // namespace caffeine
