#pragma once

#include <span>
#include <string>
#include <vector>

#include "ops/sink.hpp"

namespace caffeine::ops {

// y = x * w, and its gradients with respect to x and to w. Deconvolution swaps the first two, and
// InnerProduct is the case of one position.
enum class ConvPass { forward, data, weights };

// One pass of one convolution. Per spatial axis, y[o] reads x[o * stride - pad + tap * dilation],
// which is 0 outside x.
//
// Providers see two spatial axes and channels-last tensors of one type, whose padding is counted as
// channels: x is [N][H][W][C] and y [N][P][Q][K], each with a pitch that may exceed its channels,
// and w is dense, [K][R][S][C / groups]. Pitches and offsets of x and y are multiples of 8. So are
// C and K, except in a grouped convolution that is not depthwise.
struct ConvTask {
  ConvPass pass = ConvPass::forward;
  Tensor x;  // the gradient of x in the data pass, which writes it
  Tensor w;  // the gradient of w in the weights pass, which overwrites it
  Tensor y;  // the gradient of y in the data and weights passes
  int64_t groups = 1;
  Shape stride;
  Shape pad;
  Shape dilation;
  // Channels of x from this one on are padding, and so zero in x and in w. The weights pass may
  // leave anything in those of w.
  int64_t real_channels = 0;
  // Its tensor is result(). Plain in the weights pass.
  Sink sink;

  const Tensor& result() const;
  void set_result(const Tensor& tensor);
  // Everything that the task reads and writes.
  Access access() const;
  double flops() const;
  // 1x1 with stride 1, no padding and one group: a plain matrix product.
  bool pointwise() const;
  bool depthwise() const;
};

// The task of a 1x1 convolution with stride 1 between tensors of any padding.
ConvTask pointwise_task(ConvPass pass, const Tensor& x, const Tensor& w, const Tensor& y);

// All that tells two tasks apart, on one line.
std::string describe(const ConvTask& task);

// A family of convolution kernels.
struct ConvProvider {
  const char* name;
  // The ways in which it can do the whole task, sink included, likeliest to be fastest first; none
  // if it cannot. An option is text without line breaks that means the same in a later process. For
  // a deterministic target, only those that always give the same bits.
  std::vector<std::string> (*options)(const ConvTask& task, const Target& target);
  // Adds the steps. May throw Error if the option turns out not to work.
  void (*emit)(Program& program, const ConvTask& task, const std::string& option);
  // With no timing to go by, the providers are tried from the highest rank down.
  int rank = 0;
  // Only a provider that says so is asked about a sink with signs, about a weights pass whose w
  // is f32 while x and y are 16-bit, or about a sink that pools.
  bool writes_signs = false;
  bool writes_wide_weights = false;
  bool pools = false;
  // It is timed only if no provider of a higher rank can do the task.
  bool slow_to_build = false;

  bool may_take(const ConvTask& task) const {
    return (writes_signs || !task.sink.signs) && (pools || !task.sink.pooled) &&
           (writes_wide_weights || task.w.type == task.x.type);
  }
};

// At namespace scope: const bool registered = register_provider(Device::gpu(), {...});
bool register_provider(Device kind, const ConvProvider& provider);
std::span<const ConvProvider> conv_providers(Device device);

}  // namespace caffeine::ops
