#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "caffeine/device.hpp"

namespace caffeine {

const char* version();

using Shape = boost::container::small_vector<int64_t, 5>;
inline constexpr int kMaxAxes = 32;
inline constexpr int64_t kMaxElements = int64_t{1} << 48;

int64_t element_count(const Shape& shape);
std::string to_string(const Shape& shape);  // "64x3x28x28", or "scalar"

// Blobs hold f32, f64, i32, i64 or u8. The 16-bit types exist only inside a plan.
enum class DType { f32, f64, bf16, f16, i32, i64, u8 };

size_t size_of(DType type);
const char* to_string(DType type);

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>) {
    return DType::f32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::f64;
  } else if constexpr (std::is_same_v<T, int32_t>) {
    return DType::i32;
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return DType::i64;
  } else {
    static_assert(std::is_same_v<T, uint8_t>,
                  "a Blob holds float, double, int32_t, int64_t or uint8_t");
    return DType::u8;
  }
}

enum class Precision { fp64, fp32, tf32, bf16, fp16 };

const char* to_string(Precision precision);
Precision parse_precision(std::string_view name);

// `reference` runs each layer alone, in Caffe's layout, with im2col and GEMM.
enum class PlanKind { tuned, reference };

// Where and how a layer or a net computes.
struct Execution {
  Device device;
  std::optional<Precision> precision;  // unset: fp32 on the CPU, tf32 on a GPU
  PlanKind plan = PlanKind::tuned;
  bool deterministic = false;    // bit-identical GPU runs; CPU runs always are
  std::optional<uint64_t> seed;  // unset: drawn from the system

  Precision effective_precision() const {
    return precision.value_or(device.is_gpu() ? Precision::tf32 : Precision::fp32);
  }
  // The type of the Blobs that users see.
  DType blob_type() const { return precision == Precision::fp64 ? DType::f64 : DType::f32; }
};

}  // namespace caffeine
