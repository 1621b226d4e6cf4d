#include "ops/gemm.hpp"

#include <cblas.h>

#include "core/require.hpp"

namespace caffeine::ops {
namespace {

template <class T, class Routine>
void multiply(const Gemm& g, Routine routine) {
  for (int64_t i = 0; i < g.batch; ++i) {
    routine(CblasRowMajor, g.a_transposed ? CblasTrans : CblasNoTrans,
            g.b_transposed ? CblasTrans : CblasNoTrans, g.m, g.n, g.k, 1,
            static_cast<const T*>(g.a) + i * g.m * g.k, g.a_pitch(),
            static_cast<const T*>(g.b) + i * g.k * g.n, g.b_pitch(), g.accumulate ? 1 : 0,
            static_cast<T*>(g.c) + i * g.m * g.n, g.n);
  }
}

}  // namespace

void launch(OnCpu /*on*/, const Gemm& gemm) {
  require(std::max({gemm.m, gemm.n, gemm.k}) <= INT32_MAX,
          "a matrix product of {} x {} x {} has a side over the limit of 2^31", gemm.m, gemm.n,
          gemm.k);
  gemm.precision == Precision::fp64 ? multiply<double>(gemm, cblas_dgemm)
                                    : multiply<float>(gemm, cblas_sgemm);
}

}  // namespace caffeine::ops
