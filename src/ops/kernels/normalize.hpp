#pragma once

#include "ops/kernels/declare.hpp"

namespace caffeine::ops {

// Fills the moments that sink.hpp describes, around the first pixel's values.
struct Moments {
  static constexpr const char* name = "moments";
  Tensor x;
  Tensor moments;
  Access access() const { return {{x}, {moments}}; }
};
CAFFEINE_DECLARE_KERNEL(Moments);

// Makes the mask (see Sink) of where x is above 0.
struct Signs {
  static constexpr const char* name = "signs";
  Tensor x;
  Tensor mask;
  Access access() const { return {{x}, {mask}}; }
};
CAFFEINE_DECLARE_KERNEL(Signs);

// (x - mean) / sqrt(variance + eps) * gamma + beta for each channel; any part may be missing.
struct ChannelMap {
  Tensor moments;  // the batch's statistics, or BatchNorm's three blobs:
  Tensor mean_sum;
  Tensor variance_sum;
  Tensor factor;
  float eps = 0;
  Tensor gamma;
  Tensor beta;

  std::vector<Tensor> with(std::vector<Tensor> others) const {
    others.insert(others.end(), {moments, mean_sum, variance_sum, factor, gamma, beta});
    return others;
  }
};

// The rows of a `saved` tensor, which is shaped like one of make_sums().
enum SavedRow { kSavedMean, kSavedInverseDeviation, kSavedVariance, kSavedRows };

struct Normalize {
  static constexpr const char* name = "normalize";
  Tensor x;
  ChannelMap map;
  Tensor addend;
  bool relu = false;
  Tensor y;
  Tensor mask;          // where y is positive; optional
  Tensor saved;         // optional
  Tensor sums;          // of y; optional
  int64_t samples = 0;  // behind the moments
  Access access() const { return {map.with({x, addend}), {y, mask, saved, sums}}; }
};
CAFFEINE_DECLARE_KERNEL(Normalize);

// The sums are those of a sink whose partner is x and whose center is the mean.
struct NormalizeBackward {
  static constexpr const char* name = "normalize gradient";
  Tensor dy;
  Tensor mask;  // if dy has not been masked yet
  Tensor x;     // only with batch statistics
  Tensor saved;
  Tensor gamma;
  Tensor sums;
  Sink dx;                // optional
  Tensor gamma_gradient;  // optional; one value a lane
  Access access() const {
    Access all = dx.access({dy, mask, x, saved, gamma, sums});
    all.writes.push_back(gamma_gradient);
    return all;
  }
};
CAFFEINE_DECLARE_KERNEL(NormalizeBackward);

// Turns a convolution's bias and the map after it into a scale for its filters and a new bias.
struct FoldChannelMap {
  static constexpr const char* name = "fold";
  ChannelMap map;
  Tensor bias;  // optional
  Tensor scale;
  Tensor shift;
  Access access() const { return {map.with({bias}), {scale, shift}}; }
};
CAFFEINE_DECLARE_KERNEL(FoldChannelMap);

// Blends batches' statistics into BatchNorm's blobs, unless the status has a failure.
struct UpdateRunningStatistics {
  static constexpr const char* name = "running statistics";
  static constexpr int kMostLayers = 64;
  struct Entry {
    Tensor saved;
    Tensor mean_sum;
    Tensor variance_sum;
    Tensor factor;
    int64_t samples;
    float fraction;
  };
  std::vector<Entry> layers;  // no two with the same blobs
  Tensor status;
  Access access() const {
    Access all{{status}, {}};
    for (const Entry& layer : layers) {
      all.reads.push_back(layer.saved);
      all.writes.insert(all.writes.end(), {layer.mean_sum, layer.variance_sum, layer.factor});
    }
    return all;
  }
};
CAFFEINE_DECLARE_KERNEL(UpdateRunningStatistics);

}  // namespace caffeine::ops
