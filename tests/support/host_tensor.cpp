#include "support/host_tensor.hpp"

#include <algorithm>
#include <cstring>

#include "core/allocator.hpp"
#include "ops/numbers.hpp"

namespace caffeine::test {
namespace {

constexpr unsigned char kPoison = 0xFF;  // a NaN in every floating-point type
constexpr size_t kGuardBytes = 256;

template <class Action>
auto with_type(DType type, Action action) {
  switch (type) {
    case DType::bf16: return action(ops::Bf16{});
    case DType::f16: return action(_Float16{});
    case DType::u8: return action(uint8_t{});
    case DType::f64: return action(double{});
    default: return action(float{});
  }
}

void move_bytes(Device device, void* to, const void* from, size_t bytes) {
  if (device.is_gpu()) return copy_bytes(device, to, from, bytes);
  std::memcpy(to, from, bytes);
}

}  // namespace

double rounded(double value, DType type) {
  return with_type(type, [&]<class T>(T) -> double {
    return static_cast<ops::Real<T>>(static_cast<T>(static_cast<ops::Real<T>>(value)));
  });
}

HostTensor::HostTensor(const Program& program, const Tensor& tensor)
    : device_(program.target().device), tensor_(tensor) {
  if (!tensor.buffer->in_arena()) return;
  tensor.buffer->bytes += kGuardBytes;
  program.persistent(tensor);
}

size_t HostTensor::place(int64_t index) const {
  if (!tensor_.channels_last()) return tensor_.offset + index;
  const int64_t channels = tensor_.channels();
  return tensor_.offset + index / channels * tensor_.pitch + index % channels;
}

std::vector<unsigned char> HostTensor::download() const {
  std::vector<unsigned char> bytes(tensor_.buffer->bytes);
  move_bytes(device_, bytes.data(), tensor_.buffer->address, bytes.size());
  return bytes;
}

void HostTensor::write(const std::vector<double>& values) const {
  std::vector<unsigned char> bytes(tensor_.buffer->bytes, kPoison);
  with_type(tensor_.type, [&]<class T>(T) {
    T* elements = reinterpret_cast<T*>(bytes.data());
    for (int64_t i = 0, count = std::ssize(values); i < count; ++i) {
      elements[place(i)] = static_cast<T>(static_cast<ops::Real<T>>(values[i]));
    }
  });
  move_bytes(device_, tensor_.buffer->address, bytes.data(), bytes.size());
}

std::vector<double> HostTensor::read() const {
  const std::vector<unsigned char> bytes = download();
  std::vector<double> values(tensor_.count());
  with_type(tensor_.type, [&]<class T>(T) {
    const T* elements = reinterpret_cast<const T*>(bytes.data());
    for (int64_t i = 0, count = std::ssize(values); i < count; ++i) {
      values[i] = static_cast<ops::Real<T>>(elements[place(i)]);
    }
  });
  return values;
}

int64_t HostTensor::stray_bytes() const {
  std::vector<unsigned char> bytes = download();
  const size_t size = size_of(tensor_.type);
  const int64_t run = tensor_.channels_last() ? tensor_.channels() : tensor_.count();
  for (int64_t i = 0, count = tensor_.count(); i < count; i += run) {
    std::memset(&bytes[place(i) * size], kPoison, run * size);
  }
  return std::ssize(bytes) - std::count(bytes.begin(), bytes.end(), kPoison);
}

}  // namespace caffeine::test
