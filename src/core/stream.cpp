#include "core/stream.hpp"

#include <glog/logging.h>

#include <chrono>
#include <cstring>

#include "caffeine/error.hpp"

namespace caffeine {

DeviceScope::DeviceScope(Device device) {
  if (!device.is_gpu()) return;
  require_device(device);
  const int previous = gpu::select(device.index());
  if (previous != device.index()) previous_ = previous;
}

DeviceScope::~DeviceScope() {
  try {
    if (previous_ >= 0) gpu::select(previous_);
  } catch (const Error& error) {
    LOG(WARNING) << error.what();
  }
}

Stream::Stream(Device device, Kind kind) : device_(device) {
  if (!device.is_gpu()) return;
  const DeviceScope scope(device);
  handle_ = {gpu::create_stream(kind == Kind::ordered),
             [](gpu::StreamHandle stream) { gpu::destroy(stream); }};
}

void Stream::fill_zero(void* address, size_t bytes) const {
  if (bytes == 0) return;
  if (handle_) {
    gpu::fill_zero(address, bytes, handle());
  } else {
    std::memset(address, 0, bytes);
  }
}

void Stream::copy(void* to, const void* from, size_t bytes) const {
  if (bytes == 0) return;
  if (handle_) {
    gpu::copy(to, from, bytes, handle());
  } else {
    std::memcpy(to, from, bytes);
  }
}

void Stream::synchronize() const {
  if (handle_) gpu::synchronize(handle());
}

Event::Event(Device device, bool timed) {
  if (!device.is_gpu()) return;
  const DeviceScope scope(device);
  handle_ = {gpu::create_event(timed), [](gpu::EventHandle event) { gpu::destroy(event); }};
}

void Event::record(const Stream& stream) {
  if (handle_) {
    gpu::record(handle_.get(), stream.handle());
  } else {
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    cpu_ms_ = std::chrono::duration<double, std::milli>(now).count();
  }
}

void Event::block(const Stream& stream) const {
  if (handle_) gpu::wait(stream.handle(), handle_.get());
}

void Event::synchronize() const {
  if (handle_) gpu::synchronize(handle_.get());
}

double Event::ms_since(const Event& start) const {
  return handle_ ? gpu::elapsed_ms(start.handle_.get(), handle_.get()) : cpu_ms_ - start.cpu_ms_;
}

}  // namespace caffeine
