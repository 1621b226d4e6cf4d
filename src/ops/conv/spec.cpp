#include "ops/conv/spec.hpp"

#include <fmt/core.h>

#include <array>

#include "core/portable.hpp"

namespace caffeine::ops {
namespace {

Shape shape_of(Sides sides) { return {sides.height, sides.width}; }

void add_extras(ConvTask& task, const Target& target, unsigned extras,
                const std::function<Tensor(const Shape&)>& activation) {
  Sink& sink = task.sink;
  const Shape& shape = sink.tensor.shape;
  const int64_t channels = sink.tensor.channels();
  const auto bit_mask = [&] {
    return make_tensor({sink.tensor.pixels(), ceil_div(channels, kChannelPack)}, {DType::u8});
  };
  Program unused(target);
  if (extras & kBias) sink.bias = make_tensor({channels}, {target.storage()});
  if (extras & kAddend) sink.addend = activation(shape);
  if (extras & kInPlace) sink.addend = sink.tensor;
  sink.relu = extras & kRelu;
  if (extras & kGate) sink.gate = activation(shape);
  if (extras & (kMask | kOptionalMask)) {
    sink.mask = bit_mask();
    sink.mask_is_optional = extras & kOptionalMask;
  }
  if (extras & kSums) sink.sums = make_sums(unused, extras & kPartner ? 2 : 1, channels);
  if (extras & kPartner) {
    sink.partner = activation(shape);
    sink.center = make_tensor({channels}, {target.wide()});
  }
  if (extras & kMoments) sink.moments = make_sums(unused, 3, channels);
  if (extras & kSigns) sink.signs = bit_mask();
}

}  // namespace

ConvTask make_task(const Target& target, ConvPass pass, const ConvSizes& sizes, unsigned extras) {
  const Format format{target.storage(), Layout::channels_last};
  int64_t margin = 0;
  const auto activation = [&](const Shape& shape) {
    if (!(extras & kSliced)) return make_tensor(shape, format, false);
    margin += kChannelPack;
    Shape wider = shape;
    wider[1] = round_up(shape[1], kChannelPack) + margin + kChannelPack;
    return make_tensor(wider, format).slice(margin, shape[1]);
  };

  ConvTask task{.pass = pass,
                .groups = sizes.groups,
                .stride = shape_of(sizes.stride),
                .pad = shape_of(sizes.pad),
                .dilation = shape_of(sizes.dilation),
                .real_channels = sizes.real_channels > 0 ? sizes.real_channels : sizes.channels};
  task.x = activation({sizes.items, sizes.channels, sizes.image.height, sizes.image.width});
  task.w = make_tensor(
      {sizes.filters, sizes.channels / sizes.groups, sizes.kernel.height, sizes.kernel.width},
      {extras & kWideWeights ? DType::f32 : format.type, format.layout}, false);
  Shape result{sizes.items, sizes.filters};
  for (const int axis : {0, 1}) {
    const int64_t reach = (task.w.shape[2 + axis] - 1) * task.dilation[axis] + 1;
    result.push_back((task.x.shape[2 + axis] + 2 * task.pad[axis] - reach) / task.stride[axis] + 1);
  }
  task.y = activation(result);
  task.sink.tensor = task.result();
  add_extras(task, target, extras, activation);
  return task;
}

std::string name_of(const ConvSizes& sizes) {
  std::string name = fmt::format("n{}_c{}", sizes.items, sizes.channels);
  const auto mention = [&](const char* prefix, Sides sides, int usual) {
    if (sides.height == usual && sides.width == usual) return;
    name += fmt::format("_{}{}x{}", prefix, sides.height, sides.width);
  };
  if (sizes.real_channels > 0) name += fmt::format("r{}", sizes.real_channels);
  mention("", sizes.image, 1);
  name += fmt::format("_k{}", sizes.filters);
  mention("", sizes.kernel, 1);
  mention("s", sizes.stride, 1);
  mention("p", sizes.pad, 0);
  mention("d", sizes.dilation, 1);
  if (sizes.groups > 1) name += fmt::format("_g{}", sizes.groups);
  return name;
}

const char* name_of(ConvPass pass) {
  return std::array{"forward", "data", "weights"}[static_cast<int>(pass)];
}

std::string name_of_extras(unsigned extras) {
  std::string name;
  for (const char* extra : {"bias", "addend", "in_place", "relu", "gate", "mask", "mask?", "sums",
                            "partner", "moments", "sliced", "signs", "wide"}) {
    if (extras & 1U) name += fmt::format("+{}", extra);
    extras >>= 1;
  }
  return name;
}

}  // namespace caffeine::ops
