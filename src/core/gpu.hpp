#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "caffeine/device.hpp"

struct CUstream_st;
struct CUevent_st;

// The calls to the CUDA runtime that device-neutral code needs. cuda/gpu.cpp makes them; in a
// CPU-only build, no_gpu.cpp refuses them. All but select() act on the thread's current GPU.
namespace caffeine::gpu {

using StreamHandle = CUstream_st*;
using EventHandle = CUevent_st*;

struct Census {
  int count = 0;
  std::string why_none;
};
Census census();
GpuProperties properties(int index);
int select(int index);  // returns the GPU that was current

void* try_allocate(size_t bytes);  // null if memory is short
void* try_allocate_pinned(size_t bytes);
void release(void* address);
void release_pinned(void* address);
size_t free_bytes();

// A null stream is CUDA's default one.
void fill_zero(void* address, size_t bytes, StreamHandle stream);
void copy(void* to, const void* from, size_t bytes, StreamHandle stream);

StreamHandle create_stream(bool ordered_with_default);
void destroy(StreamHandle stream);
void synchronize(StreamHandle stream);

EventHandle create_event(bool timed);
void destroy(EventHandle event);
void record(EventHandle event, StreamHandle stream);
void wait(StreamHandle stream, EventHandle event);
void synchronize(EventHandle event);
double elapsed_ms(EventHandle start, EventHandle end);

struct GraphTask {
  std::function<void()> launch;  // enqueues on the stream being captured
  std::vector<int> after;        // earlier tasks
  bool urgent = false;           // goes first when tasks compete for the GPU
};
// Records the tasks as one CUDA graph; the result replays it on any stream.
std::function<void(StreamHandle)> capture(StreamHandle stream, std::span<const GraphTask> tasks);

}  // namespace caffeine::gpu
