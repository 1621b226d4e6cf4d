#include "caffeine/filler.hpp"

#include <cmath>
#include <numbers>
#include <numeric>

#include "core/random.hpp"
#include "core/require.hpp"

namespace caffeine {
namespace {

using Four = std::array<float, 4>;

Four uniform_four(uint64_t seed, uint64_t stream, int64_t position) {
  const auto bits = philox(seed, stream, position);
  return {unit_interval(bits[0]), unit_interval(bits[1]), unit_interval(bits[2]),
          unit_interval(bits[3])};
}

// By the Box-Muller transform.
Four normal_four(uint64_t seed, int64_t position) {
  Four values = uniform_four(seed, 0, position);
  for (int i = 0; i < 4; i += 2) {
    const float radius = std::sqrt(-2 * std::log(values[i]));
    const float angle = 2 * std::numbers::pi_v<float> * values[i + 1];
    values[i] = radius * std::cos(angle);
    values[i + 1] = radius * std::sin(angle);
  }
  return values;
}

template <class T>
class Filling {
 public:
  Filling(const FillerParameter& filler, Blob& blob, uint64_t seed)
      : filler_(filler),
        blob_(blob),
        values_(blob.mutable_cpu_data<T>(), blob.count()),
        seed_(seed) {}

  void run() {
    const std::string& type = filler_.type();
    require(filler_.sparse() == -1 || (type == "gaussian" && filler_.sparse() >= 0),
            "sparse is {} in a {} filler; only a gaussian one takes it, from 0 up",
            filler_.sparse(), type);
    if (type == "constant") return void(std::ranges::fill(values_, filler_.value()));
    if (type == "uniform") return uniform(filler_.min(), filler_.max());
    if (type == "gaussian") return gaussian(filler_.mean(), filler_.std());
    if (type == "xavier") return uniform(-std::sqrt(3 / fan()), std::sqrt(3 / fan()));
    if (type == "msra") return gaussian(0, std::sqrt(2 / fan()));
    if (type == "positive_unitball") return unit_ball();
    if (type == "bilinear") return bilinear();
    fail(
        "unknown filler type \"{}\"; expected constant, uniform, gaussian, xavier, msra, "
        "positive_unitball or bilinear",
        type);
  }

 private:
  template <class Draw>
  void fill_by_fours(Draw draw) {
    const int64_t count = blob_.count();
#pragma omp parallel for schedule(static) if (count > (1 << 16))
    for (int64_t first = 0; first < count; first += 4) {
      const Four drawn = draw(first / 4);
      std::copy_n(drawn.begin(), std::min<int64_t>(4, count - first), &values_[first]);
    }
  }

  int64_t size(int axis) const { return axis < blob_.num_axes() ? blob_.shape(axis) : 1; }

  float fan() const {
    const int64_t in = blob_.count() / size(0);
    const int64_t out = blob_.count() / size(1);
    if (filler_.variance_norm() == FillerParameter::AVERAGE)
      return static_cast<float>(in + out) / 2;
    return static_cast<float>(filler_.variance_norm() == FillerParameter::FAN_OUT ? out : in);
  }

  void uniform(float low, float high) {
    require(low <= high, "a uniform filler's min ({}) is above its max ({})", low, high);
    fill_by_fours([&](int64_t position) {
      Four values = uniform_four(seed_, 0, position);
      for (float& value : values) value = low + (high - low) * value;
      return values;
    });
  }

  void gaussian(float mean, float deviation) {
    require(deviation >= 0, "a gaussian filler's std is {}; expected 0 or more", deviation);
    const float density = static_cast<float>(filler_.sparse()) / static_cast<float>(size(0));
    fill_by_fours([&](int64_t position) {
      Four values = normal_four(seed_, position);
      const Four chance = density < 0 ? Four{} : uniform_four(seed_, 1, position);
      for (int i = 0; i < 4; ++i) {
        values[i] = density < 0 || chance[i] < density ? mean + deviation * values[i] : 0;
      }
      return values;
    });
  }

  void unit_ball() {
    uniform(0, 1);
    const int64_t row_size = blob_.count() / size(0);
    for (int64_t row = 0; row < size(0); ++row) {
      const std::span<T> values = values_.subspan(row * row_size, row_size);
      const double sum = std::accumulate(values.begin(), values.end(), 0.0);
      for (T& value : values) value = static_cast<T>(value / sum);
    }
  }

  void bilinear() {
    require(blob_.num_axes() == 4 && size(2) == size(3),
            "a bilinear filler needs square filters with 4 axes; the shape is {}",
            to_string(blob_.shape()));
    const int64_t side = size(3);
    const auto factor = static_cast<double>(ceil_div(side, 2));
    const auto tent = [&](int64_t tap) {
      return 1 - std::abs(static_cast<double>(tap) - static_cast<double>(side - 1) / 2) / factor;
    };
    for (int64_t i = 0; i < blob_.count(); ++i) values_[i] = tent(i % side) * tent(i / side % side);
  }

  const FillerParameter& filler_;
  const Blob& blob_;
  std::span<T> values_;
  uint64_t seed_;
};

}  // namespace

void Fill(const FillerParameter& filler, Blob& blob, uint64_t seed) {
  if (blob.count() == 0) return;
  blob.type() == DType::f64 ? Filling<double>(filler, blob, seed).run()
                            : Filling<float>(filler, blob, seed).run();
}

}  // namespace caffeine
