#include "ops/cuda/libraries.hpp"

#include <glog/logging.h>

#include <array>
#include <map>
#include <mutex>
#include <vector>

#include "core/require.hpp"

namespace caffeine::ops {
namespace {

// Handles are slow to make, and destroying one at exit races with the driver's own shutdown. So a
// thread that ends passes its handles on to later threads.
template <class Handle, class Create>
Handle thread_handle(Device device, Create create) {
  struct Pool {
    std::mutex mutex;
    std::multimap<int, Handle> idle;
  };
  static auto* pool = new Pool;
  struct Held {
    std::map<int, Handle> by_gpu;
    ~Held() {
      const std::lock_guard lock(pool->mutex);
      pool->idle.merge(by_gpu);
    }
  };
  thread_local Held held;
  if (!held.by_gpu.contains(device.index())) {
    const std::lock_guard lock(pool->mutex);
    const auto idle = pool->idle.extract(device.index());
    Handle handle = idle ? idle.mapped() : nullptr;
    if (!idle) check(create(&handle), "start");
    held.by_gpu[device.index()] = handle;
  }
  return held.by_gpu[device.index()];
}

}  // namespace

void check(cublasStatus_t status, const char* action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail("cuBLAS failed to {}: {}", action, cublasLtGetStatusString(status));
}

void check(cudnnStatus_t status, const char* action) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 256> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  const std::string_view text(detail.data());
  fail("cuDNN failed to {}: {} {}", action, cudnnGetErrorString(status),
       text.substr(0, text.find('\n')));
}

void warn_on_failure(cublasStatus_t status) {
  LOG_IF(WARNING, status != CUBLAS_STATUS_SUCCESS) << "cuBLAS: " << cublasLtGetStatusString(status);
}

void warn_on_failure(cudnnStatus_t status) {
  LOG_IF(WARNING, status != CUDNN_STATUS_SUCCESS) << "cuDNN: " << cudnnGetErrorString(status);
}

cublasHandle_t cublas_handle(Device device) {
  return thread_handle<cublasHandle_t>(device, cublasCreate);
}

cublasLtHandle_t cublaslt_handle(Device device) {
  return thread_handle<cublasLtHandle_t>(device, cublasLtCreate);
}

cudnnHandle_t cudnn_handle(Device device) {
  return thread_handle<cudnnHandle_t>(device, cudnnCreate);
}

}  // namespace caffeine::ops
