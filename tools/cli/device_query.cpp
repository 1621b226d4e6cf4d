#include <glog/logging.h>

#include "cli/commands.hpp"
#include "common/execution_flags.hpp"

namespace caffeine::tools {

int device_query_command(const Arguments& /*arguments*/) {
  std::vector<Device> gpus = gpus_from_flags();
  if (gpus.empty()) {
    for (int i = 0; i < gpu_count(); ++i) gpus.push_back(Device::gpu(i));
    LOG(INFO) << "GPUs found: " << gpus.size();
  }
  for (const Device gpu : gpus) {
    const GpuProperties& properties = gpu_properties(gpu);
    LOG(INFO) << "Device id:                     " << gpu.index();
    LOG(INFO) << "Major revision number:         " << properties.major;
    LOG(INFO) << "Minor revision number:         " << properties.minor;
    LOG(INFO) << "Name:                          " << properties.name;
    LOG(INFO) << "Total global memory:           " << properties.memory_bytes;
    LOG(INFO) << "Total shared memory per block: " << properties.shared_memory_per_block;
    LOG(INFO) << "L2 cache size:                 " << properties.l2_bytes;
    LOG(INFO) << "Number of multiprocessors:     " << properties.multiprocessors;
  }
  return 0;
}

}  // namespace caffeine::tools
