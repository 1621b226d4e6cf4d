#include "ops/gemm.hpp"

namespace caffeine::ops {

void add_product(Program& program, const Tensor& a, bool a_transposed, const Tensor& b,
                 const Tensor& c, bool b_transposed) {
  const int64_t depth = b_transposed ? b.channels() : b.items();
  const Target& target = program.target();
  const Tensor workspace = program.workspace(target.device.is_gpu() ? Gemm::kGpuWorkspace : 0);
  const Precision precision =
      target.storage() == target.wide() ? target.precision : Precision::tf32;
  const auto run = [=](const Stream& stream) {
    Gemm gemm{.c = c.mutable_data(), .precision = precision, .workspace = workspace.mutable_data()};
    gemm.set(c.items(), c.channels(), depth, a.data(), a_transposed, b.data(), b_transposed);
    launch_on(stream, gemm);
  };
  program.add({"matrix product",
               {{a, b}, {c, workspace}},
               run,
               2.0 * static_cast<double>(c.count() * depth)});
}

}  // namespace caffeine::ops
