#include "ops/gemm.hpp"

#include "ops/cuda/libraries.hpp"

namespace caffeine::ops {

// cuBLAS is column-major, so it computes the transpose of c from b and a.
void launch(OnGpu on, const Gemm& g) {
  cublasHandle_t handle = cublas_handle(on.stream.device());
  check(cublasSetStream(handle, on.stream.handle()), "take a stream");
  check(cublasSetWorkspace(handle, g.workspace, Gemm::kGpuWorkspace), "take a workspace");
  const auto multiply = [&](auto one, cudaDataType type, cublasComputeType_t arithmetic) {
    const decltype(one) beta = g.accumulate ? 1 : 0;
    check(cublasGemmStridedBatchedEx_64(handle, g.b_transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
                                        g.a_transposed ? CUBLAS_OP_T : CUBLAS_OP_N, g.n, g.m, g.k,
                                        &one, g.b, type, g.b_pitch(), g.k * g.n, g.a, type,
                                        g.a_pitch(), g.m * g.k, &beta, g.c, type, g.n, g.m * g.n,
                                        g.batch, arithmetic, CUBLAS_GEMM_DEFAULT),
          "multiply matrices");
  };
  if (g.precision == Precision::fp64) return multiply(1.0, CUDA_R_64F, CUBLAS_COMPUTE_64F);
  multiply(1.0F, CUDA_R_32F,
           g.precision == Precision::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F);
}

}  // namespace caffeine::ops
