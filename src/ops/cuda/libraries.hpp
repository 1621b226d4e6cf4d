#pragma once

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cudnn.h>

#include "core/stream.hpp"

// Handles and status checks for NVIDIA's libraries. A handle belongs to one thread and one GPU,
// which must be the current one.
namespace caffeine::ops {

void check(cublasStatus_t status, const char* action);
void check(cudnnStatus_t status, const char* action);

cublasHandle_t cublas_handle(Device device);
cublasLtHandle_t cublaslt_handle(Device device);
cudnnHandle_t cudnn_handle(Device device);

// For the deleters of handles and descriptors, which cannot throw.
void warn_on_failure(cublasStatus_t status);
void warn_on_failure(cudnnStatus_t status);

}  // namespace caffeine::ops
