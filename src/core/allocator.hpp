#pragma once

#include <memory>
#include <string>

#include "caffeine/device.hpp"

namespace caffeine {

inline constexpr size_t kAlignment = 256;

// Uninitialised, aligned memory that memory_use() counts. Throws OutOfMemory.
std::shared_ptr<void> allocate(Device device, size_t bytes);
// On the CPU; pinned for fast copies if `partner` is a GPU.
std::shared_ptr<void> allocate_host(Device partner, size_t bytes);

// Both are ordered after the work of every Stream, and done on return.
void fill_zero(Device device, void* address, size_t bytes);
void copy_bytes(Device gpu, void* to, const void* from, size_t bytes);

std::string describe_bytes(size_t bytes);  // "1.50 GiB"

}  // namespace caffeine
