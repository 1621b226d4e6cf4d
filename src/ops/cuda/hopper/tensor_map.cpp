#include "ops/cuda/hopper/tensor_map.hpp"

#include <cudaTypedefs.h>

#include "core/cuda/check.hpp"
#include "core/require.hpp"

namespace caffeine::ops::hopper {
namespace {

// Linking to the driver would keep the library from loading on a machine without one.
template <class Function>
Function driver_function(const char* name) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  const cudaError_t status =
      cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault);
#else
  const cudaError_t status = cudaGetDriverEntryPoint(name, &function, cudaEnableDefault);
#endif
  gpu::check(status, "look into its driver");
  require(function != nullptr, "the CUDA driver has no {}", name);
  return reinterpret_cast<Function>(function);
}

// Four axes, innermost first; `pitch` is the stride of the second.
struct View {
  View(const Tensor& tensor, std::array<int64_t, 4> extents, int64_t pitch, int row_bytes)
      : address(const_cast<void*>(tensor.data())),
        type(tensor.type == DType::f32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
                                       : CU_TENSOR_MAP_DATA_TYPE_UINT16),
        swizzle(row_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                : row_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                  : CU_TENSOR_MAP_SWIZZLE_32B),
        channels(row_bytes / size_of(tensor.type)) {
    std::ranges::copy(extents, sizes);
    strides[0] = pitch * size_of(tensor.type);
    for (int axis : {1, 2}) strides[axis] = strides[axis - 1] * sizes[axis];
  }

  void* address;
  CUtensorMapDataType type;
  CUtensorMapSwizzle swizzle;
  cuuint32_t channels;  // in a copy
  cuuint64_t sizes[4];
  cuuint64_t strides[3];
};

constexpr CUtensorMapL2promotion kPromotion = CU_TENSOR_MAP_L2_PROMOTION_L2_128B;

void check(CUresult result) {
  require(result == CUDA_SUCCESS, "CUDA failed to describe a tensor to the copy engine: error {}",
          static_cast<int>(result));
}

CUtensorMap map_of_boxes(const View& view, cuuint32_t rows) {
  static const auto encode =
      driver_function<PFN_cuTensorMapEncodeTiled_v12000>("cuTensorMapEncodeTiled");
  const cuuint32_t box[] = {view.channels, rows, 1, 1};
  const cuuint32_t steps[] = {1, 1, 1, 1};
  CUtensorMap map;
  check(encode(&map, view.type, 4, view.address, view.sizes, view.strides, box, steps,
               CU_TENSOR_MAP_INTERLEAVE_NONE, view.swizzle, kPromotion,
               CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  return map;
}

CUtensorMap map_of_runs(const View& view, const Sweep& sweep, int places) {
  static const auto encode =
      driver_function<PFN_cuTensorMapEncodeIm2col_v12000>("cuTensorMapEncodeIm2col");
  const cuuint32_t steps[] = {1, cuuint32_t(sweep.w.stride), cuuint32_t(sweep.h.stride), 1};
  CUtensorMap map;
  check(encode(&map, view.type, 4, view.address, view.sizes, view.strides,
               sweep.lower_corner().data(), sweep.upper_corner().data(), view.channels, places,
               steps, CU_TENSOR_MAP_INTERLEAVE_NONE, view.swizzle, kPromotion,
               CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  return map;
}

}  // namespace

int row_bytes_for(int64_t channels, DType type) {
  const int64_t bytes = channels * size_of(type);
  return bytes <= 32 ? 32 : bytes <= 64 ? 64 : kWidestRow;
}

Gather gather_from(const Tensor& source, const Sweep& sweep, int row_bytes, int places) {
  Gather gather{.flat = sweep.flat(),
                .line = Divisor(sweep.line()),
                .lines = Divisor(sweep.h.count),
                .origin_w = sweep.w.origin,
                .origin_h = sweep.h.origin,
                .stride_w = sweep.w.stride,
                .stride_h = sweep.h.stride};
  const auto view = [&](int64_t width, int64_t height, int64_t items) {
    return View(source, {source.channels(), width, height, items}, source.pitch, row_bytes);
  };
  if (gather.flat) {
    gather.map = map_of_boxes(view(source.pixels(), 1, 1), places);
  } else if (sweep.taps() > 0) {
    gather.map = map_of_runs(view(sweep.w.extent, sweep.h.extent, sweep.items), sweep, places);
  }
  return gather;
}

CUtensorMap weights_map(const Tensor& weights, int64_t groups, int row_bytes, int rows) {
  const int64_t row = weights.positions() * weights.channels();
  return map_of_boxes(View(weights, {row, weights.items() / groups, groups, 1}, row, row_bytes),
                      rows);
}

}  // namespace caffeine::ops::hopper
