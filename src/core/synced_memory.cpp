#include "caffeine/synced_memory.hpp"

#include <array>
#include <atomic>
#include <mutex>

#include "core/allocator.hpp"
#include "core/require.hpp"

namespace caffeine {
namespace {

std::shared_ptr<void> borrow(void* data) {
  require(data != nullptr, "a null pointer cannot be used as a Blob's memory");
  return {data, [](void*) {}};
}

// Nets in several threads may share weights, and the first to read them allocates and copies.
std::mutex& mutex_of(const SyncedMemory* memory) {
  static std::array<std::mutex, 61> mutexes;
  return mutexes[reinterpret_cast<uintptr_t>(memory) % mutexes.size()];
}

}  // namespace

uint64_t SyncedMemory::next_version() {
  static std::atomic<uint64_t> last = 0;
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

void SyncedMemory::require_contents() const {
  if (!discarded_.empty()) throw Error(discarded_);
}

void SyncedMemory::mark_newest(Head side) {
  head_ = side;
  version_ = next_version();
  discarded_.clear();
}

const void* SyncedMemory::cpu_data() {
  const std::lock_guard lock(mutex_of(this));
  require_contents();
  if (!cpu_) {
    cpu_ = allocate_host(device_, bytes_);
    pinned_ = device_.is_gpu();
  }
  if (head_ == Head::uninitialized) {
    fill_zero(Device::cpu(), cpu_.get(), bytes_);
    head_ = Head::at_cpu;
  } else if (head_ == Head::at_gpu) {
    copy_bytes(gpu(), cpu_.get(), gpu_.get(), bytes_);
    head_ = Head::synced;
  }
  return cpu_.get();
}

const void* SyncedMemory::gpu_data() {
  const std::lock_guard lock(mutex_of(this));
  require_contents();
  if (!gpu_) {
    gpu_ = allocate(gpu(), bytes_);
    device_ = gpu();
  }
  if (head_ == Head::uninitialized) {
    fill_zero(gpu(), gpu_.get(), bytes_);
    head_ = Head::at_gpu;
  } else if (head_ == Head::at_cpu) {
    copy_bytes(gpu(), gpu_.get(), cpu_.get(), bytes_);
    head_ = Head::synced;
  }
  return gpu_.get();
}

void* SyncedMemory::mutable_cpu_data() {
  discarded_.clear();
  cpu_data();
  mark_newest(Head::at_cpu);
  return cpu_.get();
}

void* SyncedMemory::mutable_gpu_data() {
  discarded_.clear();
  gpu_data();
  mark_newest(Head::at_gpu);
  return gpu_.get();
}

void SyncedMemory::set_cpu_data(void* data) {
  cpu_ = borrow(data);
  pinned_ = false;
  mark_newest(Head::at_cpu);
}

void SyncedMemory::set_gpu_data(void* data) {
  require_device(gpu());
  gpu_ = borrow(data);
  device_ = gpu();
  mark_newest(Head::at_gpu);
}

void SyncedMemory::set_device(Device device) {
  if (!device.is_gpu() || device == device_) return;
  require(!gpu_, "memory that is on {} cannot be used on {}", device_.name(), device.name());
  device_ = device;
}

void SyncedMemory::discard(std::string reason) {
  mark_newest(Head::uninitialized);
  discarded_ = std::move(reason);
}

}  // namespace caffeine
