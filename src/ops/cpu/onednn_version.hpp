#pragma once

#include <oneapi/dnnl/dnnl.hpp>

// All that differs between oneDNN 2 and 3.
namespace caffeine::ops::onednn {

using Desc = dnnl::memory::desc;
using Dims = dnnl::memory::dims;

struct Convolution {
  Desc x, w, bias, y;
  Dims stride, dilation, pad;
};

#if DNNL_VERSION_MAJOR >= 3
#define CAFFEINE_DESCRIBE(Primitive, arguments, ...) \
  dnnl::Primitive::primitive_desc(engine, CAFFEINE_UNWRAP arguments, __VA_ARGS__)
#define CAFFEINE_DESCRIBE_BACKWARD(Primitive, arguments) \
  CAFFEINE_DESCRIBE(Primitive, arguments, hint)
inline void append_relu(dnnl::post_ops& ops) {
  ops.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
}
#else
#define CAFFEINE_DESCRIBE(Primitive, arguments, ...) \
  dnnl::Primitive::primitive_desc(dnnl::Primitive::desc arguments, __VA_ARGS__, engine)
#define CAFFEINE_DESCRIBE_BACKWARD(Primitive, arguments) \
  dnnl::Primitive::primitive_desc(dnnl::Primitive::desc arguments, engine, hint)
inline void append_relu(dnnl::post_ops& ops) {
  ops.append_eltwise(1, dnnl::algorithm::eltwise_relu, 0, 0);
}
#endif
#define CAFFEINE_UNWRAP(...) __VA_ARGS__

inline constexpr auto kDirect = dnnl::algorithm::convolution_direct;

inline auto forward(const dnnl::engine& engine, const Convolution& c,
                    const dnnl::primitive_attr& attributes) {
  return CAFFEINE_DESCRIBE(convolution_forward,
                           (dnnl::prop_kind::forward_training, kDirect, c.x, c.w, c.bias, c.y,
                            c.stride, c.dilation, c.pad, c.pad),
                           attributes);
}

inline auto backward_data(const dnnl::engine& engine, const Convolution& c) {
  const auto hint = forward(engine, c, {});
  return CAFFEINE_DESCRIBE_BACKWARD(convolution_backward_data,
                                    (kDirect, c.x, c.w, c.y, c.stride, c.dilation, c.pad, c.pad));
}

inline auto backward_weights(const dnnl::engine& engine, const Convolution& c) {
  const auto hint = forward(engine, c, {});
  return CAFFEINE_DESCRIBE_BACKWARD(convolution_backward_weights,
                                    (kDirect, c.x, c.w, c.y, c.stride, c.dilation, c.pad, c.pad));
}

inline auto matmul(const dnnl::engine& engine, const Desc& a, const Desc& b, const Desc& c) {
  return CAFFEINE_DESCRIBE(matmul, (a, b, c), dnnl::primitive_attr());
}

#undef CAFFEINE_DESCRIBE
#undef CAFFEINE_DESCRIBE_BACKWARD
#undef CAFFEINE_UNWRAP

}  // namespace caffeine::ops::onednn
