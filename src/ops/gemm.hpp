#pragma once

#include <tuple>

#include "runtime/program.hpp"

namespace caffeine::ops {

// c = a b, or c += a b, for `batch` sets of dense row-major f32 or f64 matrices that lie one after
// another; on OpenBLAS or cuBLAS.
struct Gemm {
  static constexpr size_t kGpuWorkspace = size_t{4} << 20;

  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  const void* a = nullptr;  // m x k, or k x m if transposed
  bool a_transposed = false;
  const void* b = nullptr;  // k x n, or n x k if transposed
  bool b_transposed = false;
  void* c = nullptr;
  bool accumulate = false;
  int64_t batch = 1;
  Precision precision = Precision::fp32;
  void* workspace = nullptr;

  void set(int64_t rows, int64_t columns, int64_t depth, const void* left, bool left_transposed,
           const void* right, bool right_transposed) {
    std::tie(m, n, k, a, a_transposed, b, b_transposed) =
        std::tie(rows, columns, depth, left, left_transposed, right, right_transposed);
  }
  int64_t a_pitch() const { return a_transposed ? m : k; }
  int64_t b_pitch() const { return b_transposed ? k : n; }
};

void launch(OnCpu on, const Gemm& gemm);
void launch(OnGpu on, const Gemm& gemm);

// c = a b for planar matrices, with either transposed if asked. A GPU may round to tf32 unless the
// target's precision is exact.
void add_product(Program& program, const Tensor& a, bool a_transposed, const Tensor& b,
                 const Tensor& c, bool b_transposed = false);

}  // namespace caffeine::ops
