// Pointwise convolutions and inner products on cuBLASLt.
#include <array>
#include <memory>

#include "core/require.hpp"
#include "ops/conv/task.hpp"
#include "ops/cuda/libraries.hpp"

namespace caffeine::ops {
namespace {

constexpr uint64_t kMostWorkspace = uint64_t{32} << 20;
constexpr int kMostOptions = 4;

template <class T>
std::shared_ptr<T> own(T* object, cublasStatus_t (*destroy)(T*)) {
  return {object, [destroy](T* done) { warn_on_failure(destroy(done)); }};
}

// cuBLASLt is column-major, so a tensor is a matrix with a column for each pixel.
std::shared_ptr<cublasLtMatrixLayoutOpaque_t> matrix_of(const Tensor& tensor) {
  const cudaDataType type = tensor.type == DType::bf16  ? CUDA_R_16BF
                            : tensor.type == DType::f16 ? CUDA_R_16F
                                                        : CUDA_R_32F;
  cublasLtMatrixLayout_t layout = nullptr;
  check(cublasLtMatrixLayoutCreate(&layout, type, tensor.channels(), tensor.pixels(), tensor.pitch),
        "describe a matrix");
  return own(layout, cublasLtMatrixLayoutDestroy);
}

class Matmul {
 public:
  Matmul(const ConvTask& task, const Target& target)
      : a_(task.pass == ConvPass::weights ? task.x : task.w),
        b_(task.pass == ConvPass::forward ? task.x : task.y),
        c_(task.sink.addend ? task.sink.addend : task.result()),
        sink_(task.sink),
        layouts_{matrix_of(a_), matrix_of(b_), matrix_of(c_), matrix_of(sink_.tensor)} {
    const bool tf32 = a_.type == DType::f32 && target.precision != Precision::fp32;
    cublasLtMatmulDesc_t made = nullptr;
    check(cublasLtMatmulDescCreate(&made, tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                                   CUDA_R_32F),
          "describe a product");
    product_ = own(made, cublasLtMatmulDescDestroy);
    set(CUBLASLT_MATMUL_DESC_TRANSA, task.pass == ConvPass::forward ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, task.pass == ConvPass::weights ? CUBLAS_OP_T : CUBLAS_OP_N);
    const auto with_bias = sink_.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
    const auto without = sink_.relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT;
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, sink_.bias ? with_bias : without);
  }

  std::vector<cublasLtMatmulHeuristicResult_t> algorithms(Device device) const {
    cublasLtMatmulPreference_t made = nullptr;
    check(cublasLtMatmulPreferenceCreate(&made), "describe a search");
    const auto preference = own(made, cublasLtMatmulPreferenceDestroy);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      check(cublasLtMatmulPreferenceSetAttribute(made, attribute, &value, sizeof value),
            "limit a search");
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostWorkspace);
    // Split sums stay in float, and are added in a fixed order.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    for (const auto operand :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      prefer(operand, uint32_t{16});
    }
    std::vector<cublasLtMatmulHeuristicResult_t> found(kMostOptions);
    int count = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        cublaslt_handle(device), product_.get(), layouts_[0].get(), layouts_[1].get(),
        layouts_[2].get(), layouts_[3].get(), made, kMostOptions, found.data(), &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return {};
    check(status, "find a kernel");
    found.resize(count);
    return found;
  }

  void run(const Stream& stream, const cublasLtMatmulAlgo_t& algorithm,
           const Tensor& workspace) const {
    if (sink_.bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, sink_.bias.data());
    const float alpha = 1;
    const float beta = sink_.addend ? 1 : 0;
    check(cublasLtMatmul(cublaslt_handle(stream.device()), product_.get(), &alpha, a_.data(),
                         layouts_[0].get(), b_.data(), layouts_[1].get(), &beta, c_.data(),
                         layouts_[2].get(), sink_.tensor.mutable_data(), layouts_[3].get(),
                         &algorithm, workspace.mutable_data(), workspace ? workspace.bytes() : 0,
                         stream.handle()),
          "multiply matrices");
  }

 private:
  template <class T>
  void set(cublasLtMatmulDescAttributes_t attribute, T value) const {
    check(cublasLtMatmulDescSetAttribute(product_.get(), attribute, &value, sizeof(T)),
          "describe a product");
  }

  Tensor a_, b_, c_;
  Sink sink_;
  std::array<std::shared_ptr<cublasLtMatrixLayoutOpaque_t>, 4> layouts_;
  std::shared_ptr<cublasLtMatmulDescOpaque_t> product_;
};

// An option is a place in the library's own ranking.
std::vector<std::string> options(const ConvTask& task, const Target& target) {
  const Sink& sink = task.sink;
  if (!task.pointwise() || sink.gate || sink.mask || sink.sums || sink.moments) return {};
  if (sink.addend && sink.addend.pitch != sink.tensor.pitch) return {};
  std::vector<std::string> places(Matmul(task, target).algorithms(target.device).size());
  for (size_t i = 0; i < places.size(); ++i) places[i] = std::to_string(i);
  return places;
}

void emit(Program& program, const ConvTask& task, const std::string& option) {
  const Matmul matmul(task, program.target());
  const auto found = matmul.algorithms(program.target().device);
  const auto place = static_cast<size_t>(std::strtoul(option.c_str(), nullptr, 10));
  require(place < found.size(), "cuBLASLt has no kernel {}", option);
  const Tensor workspace = program.workspace(found[place].workspaceSize);
  Access access = task.access();
  access.writes.push_back(workspace);
  program.add({"cublaslt", access,
               [=, algorithm = found[place].algo](const Stream& on) {
                 matmul.run(on, algorithm, workspace);
               },
               task.flops()});
}

const bool registered =
    register_provider(Device::gpu(), {"cublaslt", options, emit, 20, false, true});

}  // namespace
}  // namespace caffeine::ops
