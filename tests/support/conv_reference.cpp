#include "support/conv_reference.hpp"

#include <random>

#include "support/host_tensor.hpp"

namespace caffeine::test {
namespace {

using ops::ConvPass;

void clear_padding(std::vector<double>& values, int64_t channels, int64_t real_channels) {
  for (int64_t i = 0, count = std::ssize(values); i < count; ++i) {
    if (i % channels >= real_channels) values[i] = 0;
  }
}

// All that joins one pixel of x to one of y, through one tap of the filters.
void join(const ops::ConvTask& task, double* x, double* w, double* y) {
  const int64_t filters = task.y.channels();
  const int64_t group_filters = filters / task.groups;
  const int64_t channels = task.w.channels();
  const int64_t filter_size = task.w.count() / filters;
  for (int64_t k = 0; k < filters; ++k, w += filter_size) {
    double* group = x + k / group_filters * channels;
    if (task.pass == ConvPass::forward) {
      for (int64_t c = 0; c < channels; ++c) y[k] += group[c] * w[c];
    } else if (task.pass == ConvPass::data) {
      for (int64_t c = 0; c < channels; ++c) group[c] += y[k] * w[c];
    } else {
      for (int64_t c = 0; c < channels; ++c) w[c] += y[k] * group[c];
    }
  }
}

}  // namespace

std::vector<double>& ConvValues::result(ConvPass pass) {
  if (pass == ConvPass::forward) return y;
  return pass == ConvPass::data ? x : w;
}

std::vector<double> random_values(int64_t count, const Target& target, unsigned seed) {
  // tf32 has the significand of f16.
  const DType type = target.precision == Precision::tf32 ? DType::f16 : target.storage();
  std::mt19937 random(seed);
  std::vector<double> values(count);
  for (double& value : values) value = rounded(static_cast<double>(random()) * 0x1p-31 - 1, type);
  return values;
}

ConvValues reference_convolution(const ops::ConvTask& task, const Target& target) {
  ConvValues values{random_values(task.x.count(), target, 1),
                    random_values(task.w.count(), target, 2),
                    random_values(task.y.count(), target, 3)};
  clear_padding(values.x, task.x.channels(), task.real_channels);
  clear_padding(values.w, task.w.channels(), task.real_channels);
  values.result(task.pass).assign(task.result().count(), 0);

  const int64_t height = task.x.shape[2];
  const int64_t width = task.x.shape[3];
  for (int64_t pixel = 0; pixel < task.y.pixels(); ++pixel) {
    const int64_t item = pixel / task.y.positions();
    const int64_t top = pixel / task.y.shape[3] % task.y.shape[2] * task.stride[0] - task.pad[0];
    const int64_t left = pixel % task.y.shape[3] * task.stride[1] - task.pad[1];
    for (int64_t tap = 0; tap < task.w.positions(); ++tap) {
      const int64_t row = top + tap / task.w.shape[3] * task.dilation[0];
      const int64_t column = left + tap % task.w.shape[3] * task.dilation[1];
      if (row < 0 || row >= height || column < 0 || column >= width) continue;
      join(task, &values.x[((item * height + row) * width + column) * task.x.channels()],
           &values.w[tap * task.w.channels()], &values.y[pixel * task.y.channels()]);
    }
  }
  return values;
}

}  // namespace caffeine::test
