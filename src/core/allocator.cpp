#include "core/allocator.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

#include "core/portable.hpp"
#include "core/require.hpp"
#include "core/stream.hpp"

namespace caffeine {
namespace {

// The books of one place. Allocations hold on to them, so they outlive every static Blob.
class Ledger {
 public:
  static std::shared_ptr<Ledger> of(Device device) {
    static std::mutex mutex;
    static std::map<int, std::shared_ptr<Ledger>> all;
    const std::lock_guard lock(mutex);
    auto& ledger = all[device.index()];
    if (!ledger) ledger = std::make_shared<Ledger>();
    return ledger;
  }

  void add(size_t bytes) {
    const std::lock_guard lock(mutex_);
    use_.bytes += bytes;
    use_.peak_bytes = std::max(use_.peak_bytes, use_.bytes);
  }
  void remove(size_t bytes) {
    const std::lock_guard lock(mutex_);
    use_.bytes -= bytes;
  }
  void reset_peak() {
    const std::lock_guard lock(mutex_);
    use_.peak_bytes = use_.bytes;
  }
  MemoryUse use() {
    const std::lock_guard lock(mutex_);
    return use_;
  }

 private:
  std::mutex mutex_;
  MemoryUse use_;
};

size_t free_host_bytes() {
  const auto installed = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return installed - std::min(installed, memory_use(Device::cpu()).bytes);
}

void* try_allocate_pageable(size_t bytes) {
  // Linux would grant more than there is, and kill the process when it is touched.
  if (bytes > free_host_bytes()) return nullptr;
  constexpr size_t kHugePage = size_t{2} << 20;
  void* address = nullptr;
  const bool huge = bytes >= 2 * kHugePage;
  if (posix_memalign(&address, huge ? kHugePage : kAlignment, bytes) != 0) return nullptr;
  if (huge) madvise(address, bytes, MADV_HUGEPAGE);
  return address;
}

std::shared_ptr<void> own(Device place, size_t bytes, void* address, void (*release)(void*)) {
  if (address == nullptr) {
    const size_t free = place.is_gpu() ? gpu::free_bytes() : free_host_bytes();
    throw OutOfMemory(
        fmt::format("out of {} memory: {} bytes ({}) are needed and {} ({}) are free", place.name(),
                    bytes, describe_bytes(bytes), free, describe_bytes(free)),
        bytes, free);
  }
  const auto ledger = Ledger::of(place);
  ledger->add(bytes);
  return {address, [=](void* done) {
            release(done);
            ledger->remove(bytes);
          }};
}

size_t whole_blocks(size_t bytes) {
  return round_up(std::max<int64_t>(static_cast<int64_t>(bytes), 1), kAlignment);
}

}  // namespace

MemoryUse memory_use(Device device) { return Ledger::of(device)->use(); }
void reset_peak_memory(Device device) { Ledger::of(device)->reset_peak(); }

std::shared_ptr<void> allocate(Device device, size_t bytes) {
  bytes = whole_blocks(bytes);
  if (!device.is_gpu()) return own(device, bytes, try_allocate_pageable(bytes), std::free);
  const DeviceScope scope(device);
  return own(device, bytes, gpu::try_allocate(bytes), gpu::release);
}

std::shared_ptr<void> allocate_host(Device partner, size_t bytes) {
  if (!partner.is_gpu()) return allocate(partner, bytes);
  bytes = whole_blocks(bytes);
  const DeviceScope scope(partner);
  return own(Device::cpu(), bytes, gpu::try_allocate_pinned(bytes), gpu::release_pinned);
}

void fill_zero(Device device, void* address, size_t bytes) {
  if (!device.is_gpu()) {
    std::memset(address, 0, bytes);
    return;
  }
  const DeviceScope scope(device);
  gpu::fill_zero(address, bytes, nullptr);
  gpu::synchronize(gpu::StreamHandle{});
}

void copy_bytes(Device gpu, void* to, const void* from, size_t bytes) {
  const DeviceScope scope(gpu);
  gpu::copy(to, from, bytes, nullptr);
  gpu::synchronize(gpu::StreamHandle{});
}

std::string describe_bytes(size_t bytes) {
  auto amount = static_cast<double>(bytes);
  for (const char* unit : {"KiB", "MiB", "GiB"}) {
    amount /= 1024;
    if (amount < 1024) return fmt::format("{:.2f} {}", amount, unit);
  }
  return fmt::format("{:.2f} TiB", amount / 1024);
}

}  // namespace caffeine
