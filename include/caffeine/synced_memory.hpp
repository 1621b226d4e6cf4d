#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "caffeine/device.hpp"

namespace caffeine {

// Bytes with a copy on the CPU and one on a GPU. Each is allocated, zero-filled, on first use and
// refreshed exactly when the other is newer. Copies are ordered after the work of every Net and of
// CUDA's default stream.
class SyncedMemory {
 public:
  enum class Head { uninitialized, at_cpu, at_gpu, synced };

  // With a GPU as `device`, the CPU's copy is pinned. Otherwise gpu_data() means GPU 0.
  explicit SyncedMemory(size_t bytes, Device device = {}) : bytes_(bytes), device_(device) {}
  SyncedMemory(const SyncedMemory&) = delete;
  SyncedMemory& operator=(const SyncedMemory&) = delete;

  const void* cpu_data();
  const void* gpu_data();
  void* mutable_cpu_data();
  void* mutable_gpu_data();
  // Uses the caller's buffer, which must outlive this object, as the newest copy.
  void set_cpu_data(void* data);
  void set_gpu_data(void* data);

  // Names the GPU. Throws if there is already a copy on another one.
  void set_device(Device device);
  // Makes reads throw `reason` until the next mutable access, which starts from zeros.
  void discard(std::string reason);

  size_t size() const { return bytes_; }
  Head head() const { return head_; }
  bool pinned() const { return pinned_; }
  // Changes at every mutable access, and is never the same for two objects.
  uint64_t version() const { return version_; }

 private:
  static uint64_t next_version();
  Device gpu() const { return device_.is_gpu() ? device_ : Device::gpu(0); }
  void require_contents() const;
  void mark_newest(Head side);

  size_t bytes_;
  Device device_;
  Head head_ = Head::uninitialized;
  bool pinned_ = false;
  uint64_t version_ = next_version();
  std::shared_ptr<void> cpu_;
  std::shared_ptr<void> gpu_;
  std::string discarded_;
};

}  // namespace caffeine
