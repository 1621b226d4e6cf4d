#ifndef CAFFEINE_WITH_CUDA

#include "caffeine/error.hpp"
#include "core/gpu.hpp"

namespace caffeine::gpu {
namespace {

constexpr const char* kWhy = "Caffeine was built without CUDA";

[[noreturn]] void refuse() { throw Error(kWhy); }

}  // namespace

Census census() { return {0, kWhy}; }
GpuProperties properties(int) { refuse(); }
int select(int) { refuse(); }
void* try_allocate(size_t) { refuse(); }
void* try_allocate_pinned(size_t) { refuse(); }
void release(void*) { refuse(); }
void release_pinned(void*) { refuse(); }
size_t free_bytes() { refuse(); }
void fill_zero(void*, size_t, StreamHandle) { refuse(); }
void copy(void*, const void*, size_t, StreamHandle) { refuse(); }
StreamHandle create_stream(bool) { refuse(); }
void destroy(StreamHandle) { refuse(); }
void synchronize(StreamHandle) { refuse(); }
EventHandle create_event(bool) { refuse(); }
void destroy(EventHandle) { refuse(); }
void record(EventHandle, StreamHandle) { refuse(); }
void wait(StreamHandle, EventHandle) { refuse(); }
void synchronize(EventHandle) { refuse(); }
double elapsed_ms(EventHandle, EventHandle) { refuse(); }
std::function<void(StreamHandle)> capture(StreamHandle, std::span<const GraphTask>) { refuse(); }

}  // namespace caffeine::gpu

#endif
