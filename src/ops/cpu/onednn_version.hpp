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

// oneDNN's own scratch memory belongs to the thread that made a primitive, so the plan provides it.
inline dnnl::primitive_attr attributes(const dnnl::post_ops& after = {}) {
  dnnl::primitive_attr made;
  made.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  made.set_post_ops(after);
  return made;
}

#define CAFFEINE_UNWRAP(...) __VA_ARGS__
#if DNNL_VERSION_MAJOR >= 3
#define CAFFEINE_FORWARD(Primitive, arguments, after) \
  dnnl::Primitive::primitive_desc(engine, CAFFEINE_UNWRAP arguments, attributes(after))
#define CAFFEINE_BACKWARD(Primitive, arguments)                                          \
  dnnl::Primitive::primitive_desc(engine, CAFFEINE_UNWRAP arguments, forward(engine, c), \
                                  attributes())
inline void append_relu(dnnl::post_ops& ops) {
  ops.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
}
#else
#define CAFFEINE_FORWARD(Primitive, arguments, after) \
  dnnl::Primitive::primitive_desc(dnnl::Primitive::desc arguments, attributes(after), engine)
#define CAFFEINE_BACKWARD(Primitive, arguments)                                          \
  dnnl::Primitive::primitive_desc(dnnl::Primitive::desc arguments, attributes(), engine, \
                                  forward(engine, c))
inline void append_relu(dnnl::post_ops& ops) {
  ops.append_eltwise(1, dnnl::algorithm::eltwise_relu, 0, 0);
}
#endif

inline constexpr auto kDirect = dnnl::algorithm::convolution_direct;

inline auto forward(const dnnl::engine& engine, const Convolution& c,
                    const dnnl::post_ops& after = {}) {
  return CAFFEINE_FORWARD(convolution_forward,
                          (dnnl::prop_kind::forward_training, kDirect, c.x, c.w, c.bias, c.y,
                           c.stride, c.dilation, c.pad, c.pad),
                          after);
}

inline auto backward_data(const dnnl::engine& engine, const Convolution& c) {
  return CAFFEINE_BACKWARD(convolution_backward_data,
                           (kDirect, c.x, c.w, c.y, c.stride, c.dilation, c.pad, c.pad));
}

inline auto backward_weights(const dnnl::engine& engine, const Convolution& c) {
  return CAFFEINE_BACKWARD(convolution_backward_weights,
                           (kDirect, c.x, c.w, c.y, c.stride, c.dilation, c.pad, c.pad));
}

inline auto matmul(const dnnl::engine& engine, const Desc& a, const Desc& b, const Desc& c) {
  return CAFFEINE_FORWARD(matmul, (a, b, c), dnnl::post_ops());
}

#undef CAFFEINE_FORWARD
#undef CAFFEINE_BACKWARD
#undef CAFFEINE_UNWRAP

}  // namespace caffeine::ops::onednn
