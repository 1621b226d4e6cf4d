#pragma once

#include <cstddef>
#include <string>

namespace caffeine {

// A place to compute and to keep memory: the CPU, or one GPU.
class Device {
 public:
  constexpr Device() = default;
  static constexpr Device cpu() { return {}; }
  static constexpr Device gpu(int index = 0) { return Device(index); }

  constexpr bool is_gpu() const { return index_ >= 0; }
  constexpr int index() const { return index_; }
  std::string name() const;  // "CPU" or "GPU 0"
  friend constexpr bool operator==(Device, Device) = default;

 private:
  explicit constexpr Device(int index) : index_(index) {}
  int index_ = -1;
};

struct GpuProperties {
  std::string name;
  int major = 0;
  int minor = 0;
  int multiprocessors = 0;
  size_t memory_bytes = 0;
  size_t shared_memory_per_block = 0;  // the most that a kernel can ask for
  size_t l2_bytes = 0;
};

// 0 in a CPU-only build and on a machine with no GPU or driver.
int gpu_count();
// Throws, saying why, unless the device can be used.
void require_device(Device device);
const GpuProperties& gpu_properties(Device device);

struct MemoryUse {
  size_t bytes = 0;
  size_t peak_bytes = 0;
};

// All that Caffeine has allocated on the device, in this process.
MemoryUse memory_use(Device device);
void reset_peak_memory(Device device);

}  // namespace caffeine
