#include "runtime/tensor.hpp"

#include <stdexcept>

#include "core/portable.hpp"
#include "core/require.hpp"

namespace caffeine {

int64_t Tensor::positions() const {
  int64_t product = 1;
  for (size_t axis = 2; axis < shape.size(); ++axis) product *= shape[axis];
  return product;
}

int64_t Tensor::span() const {
  if (pixels() == 0) return 0;
  return channels_last() ? (pixels() - 1) * pitch + lanes()
                         : ((items() - 1) * pitch + lanes()) * positions();
}

Tensor Tensor::slice(int64_t first_channel, int64_t channel_count) const {
  Tensor part = *this;
  part.offset += first_channel * (channels_last() ? 1 : positions());
  part.shape[1] = channel_count;
  part.padding = first_channel + channel_count == channels() ? padding : 0;
  return part;
}

Tensor Tensor::padded() const {
  Tensor whole = *this;
  if (padding > 0) whole.shape[1] += std::exchange(whole.padding, 0);
  return whole;
}

Tensor Tensor::reshaped(const Shape& other) const {
  if (!buffer) return {};
  if (channels_last() || !dense() || element_count(other) != count()) {
    throw std::logic_error(describe(*this) + " cannot be seen as " + to_string(other));
  }
  Tensor result = *this;
  result.shape = other;
  result.pitch = result.channels();
  return result;
}

Tensor Tensor::around(int first_axis, int end_axis) const {
  if (!buffer || (first_axis == 1 && end_axis == 2)) return *this;
  const auto product = [&](size_t first, size_t end) {
    return element_count(Shape(shape.begin() + first, shape.begin() + end));
  };
  return reshaped(
      {product(0, first_axis), product(first_axis, end_axis), product(end_axis, shape.size())});
}

void* Tensor::address(Buffer::Use use) const {
  if (!buffer) return nullptr;
  // Lifetimes and ordering follow from what steps declare, so a missed one would be a silent race.
  if (buffer->declared < use) throw std::logic_error("undeclared access to " + describe(*this));
  return static_cast<char*>(buffer->address) + offset * size_of(type);
}

Tensor make_tensor(const Shape& shape, Format format, bool pad) {
  Tensor tensor;
  tensor.shape = shape;
  tensor.type = format.type;
  tensor.layout = format.layout;
  const int64_t channels = tensor.channels();
  tensor.pitch = pad && tensor.channels_last() ? round_up(channels, kChannelPack) : channels;
  tensor.padding = tensor.pitch - channels;
  tensor.buffer = std::make_shared<Buffer>(Buffer{.bytes = tensor.bytes()});
  return tensor;
}

std::string describe(const Tensor& tensor) {
  std::string text = fmt::format("{} {}", to_string(tensor.shape), to_string(tensor.type));
  if (tensor.channels_last()) text += " nhwc";
  if (tensor.pitch != tensor.channels()) text += fmt::format("/{}", tensor.pitch);
  return text;
}

}  // namespace caffeine
