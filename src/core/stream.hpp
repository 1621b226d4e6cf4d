#pragma once

#include <memory>

#include "caffeine/device.hpp"
#include "core/gpu.hpp"

namespace caffeine {

// Makes a GPU the thread's current one for a scope. Does nothing for the CPU.
class DeviceScope {
 public:
  explicit DeviceScope(Device device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  int previous_ = -1;
};

// A queue of work on a device. On the CPU, work is done as it is given.
class Stream {
 public:
  // An ordered stream takes turns with CUDA's default stream, which SyncedMemory and custom layers
  // use; an independent one does not.
  enum class Kind { ordered, independent };

  explicit Stream(Device device, Kind kind = Kind::ordered);

  Device device() const { return device_; }
  gpu::StreamHandle handle() const { return handle_.get(); }  // a cudaStream_t
  void fill_zero(void* address, size_t bytes) const;
  void copy(void* to, const void* from, size_t bytes) const;
  void synchronize() const;

 private:
  Device device_;
  std::shared_ptr<CUstream_st> handle_;
};

// A point in a Stream. Make and record it with the stream's device current.
class Event {
 public:
  explicit Event(Device device, bool timed = false);

  void record(const Stream& stream);
  void block(const Stream& stream) const;  // makes the stream wait for this point
  void synchronize() const;
  double ms_since(const Event& start) const;

 private:
  std::shared_ptr<CUevent_st> handle_;
  double cpu_ms_ = 0;
};

}  // namespace caffeine
