#include "caffeine/device.hpp"

#include <map>
#include <mutex>

#include "core/gpu.hpp"
#include "core/require.hpp"

namespace caffeine {
namespace {

const gpu::Census& census() {
  static const gpu::Census found = gpu::census();
  return found;
}

}  // namespace

std::string Device::name() const { return is_gpu() ? fmt::format("GPU {}", index_) : "CPU"; }

int gpu_count() { return census().count; }

void require_device(Device device) {
  if (device.index() < gpu_count()) return;
  require(gpu_count() > 0, "{} was asked for, but there is no GPU ({})", device.name(),
          census().why_none);
  fail("{} was asked for, but the GPUs here are numbered 0 to {}", device.name(), gpu_count() - 1);
}

const GpuProperties& gpu_properties(Device device) {
  static std::mutex mutex;
  static std::map<int, GpuProperties> known;
  require(device.is_gpu(), "the CPU has no GPU properties");
  require_device(device);
  const std::lock_guard lock(mutex);
  const auto found = known.find(device.index());
  if (found != known.end()) return found->second;
  return known.emplace(device.index(), gpu::properties(device.index())).first->second;
}

}  // namespace caffeine
