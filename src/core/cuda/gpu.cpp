#include "core/gpu.hpp"

#include <glog/logging.h>

#include "core/cuda/check.hpp"

namespace caffeine::gpu {
namespace {

void* unless_short(cudaError_t status, void* address) {
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  check(status, "allocate memory");
  return address;
}

}  // namespace

void warn_on_failure(cudaError_t status, const char* action) {
  // At exit, the runtime may be gone before the last static object, and has freed everything.
  if (status == cudaSuccess || status == cudaErrorCudartUnloading) return;
  cudaGetLastError();
  LOG_FIRST_N(WARNING, 1) << "CUDA failed to " << action << ": " << cudaGetErrorString(status);
}

Census census() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess) return {count, "CUDA found no GPU"};
  cudaGetLastError();
  return {0, status == cudaErrorInsufficientDriver ? "the NVIDIA driver is missing or too old"
                                                   : cudaGetErrorString(status)};
}

GpuProperties properties(int index) {
  cudaDeviceProp found{};
  check(cudaGetDeviceProperties(&found, index), "describe the GPU");
  return {.name = found.name,
          .major = found.major,
          .minor = found.minor,
          .multiprocessors = found.multiProcessorCount,
          .memory_bytes = found.totalGlobalMem,
          .shared_memory_per_block = found.sharedMemPerBlockOptin,
          .l2_bytes = static_cast<size_t>(found.l2CacheSize)};
}

int select(int index) {
  int previous = 0;
  check(cudaGetDevice(&previous), "tell the current GPU");
  if (previous != index) check(cudaSetDevice(index), "select the GPU");
  return previous;
}

void* try_allocate(size_t bytes) {
  void* address = nullptr;
  const cudaError_t status = cudaMalloc(&address, bytes);
  return unless_short(status, address);
}

void* try_allocate_pinned(size_t bytes) {
  void* address = nullptr;
  const cudaError_t status = cudaHostAlloc(&address, bytes, cudaHostAllocPortable);
  return unless_short(status, address);
}

void release(void* address) { warn_on_failure(cudaFree(address), "free memory"); }
void release_pinned(void* address) { warn_on_failure(cudaFreeHost(address), "free pinned memory"); }

size_t free_bytes() {
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "tell the free memory");
  return free;
}

void fill_zero(void* address, size_t bytes, StreamHandle stream) {
  check(cudaMemsetAsync(address, 0, bytes, stream), "clear memory");
}

void copy(void* to, const void* from, size_t bytes, StreamHandle stream) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copy memory");
}

StreamHandle create_stream(bool ordered_with_default) {
  cudaStream_t stream = nullptr;
  const unsigned flags = ordered_with_default ? cudaStreamDefault : cudaStreamNonBlocking;
  check(cudaStreamCreateWithFlags(&stream, flags), "create a stream");
  return stream;
}

void destroy(StreamHandle stream) { warn_on_failure(cudaStreamDestroy(stream), "free a stream"); }
void synchronize(StreamHandle stream) { check(cudaStreamSynchronize(stream), "finish its work"); }

EventHandle create_event(bool timed) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, timed ? cudaEventDefault : cudaEventDisableTiming),
        "create an event");
  return event;
}

void destroy(EventHandle event) { warn_on_failure(cudaEventDestroy(event), "free an event"); }

void record(EventHandle event, StreamHandle stream) {
  cudaStreamCaptureStatus capturing = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &capturing), "tell whether it is capturing");
  // In a graph, only an external event is recorded again at each replay.
  const unsigned flags =
      capturing == cudaStreamCaptureStatusActive ? cudaEventRecordExternal : cudaEventRecordDefault;
  check(cudaEventRecordWithFlags(event, stream, flags), "record an event");
}

void wait(StreamHandle stream, EventHandle event) {
  check(cudaStreamWaitEvent(stream, event), "wait for an event");
}

void synchronize(EventHandle event) { check(cudaEventSynchronize(event), "finish its work"); }

double elapsed_ms(EventHandle start, EventHandle end) {
  float ms = 0;
  check(cudaEventElapsedTime(&ms, start, end), "time its work");
  return ms;
}

}  // namespace caffeine::gpu
