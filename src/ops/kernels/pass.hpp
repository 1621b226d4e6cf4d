#pragma once

#include "data/batch_layout.hpp"
#include "ops/kernels/declare.hpp"

// The bookkeeping at the two ends of a forward pass.
namespace caffeine::ops {

struct CountPass {
  static constexpr const char* name = "count pass";
  Tensor random;
  Access access() const { return {{}, {random}}; }
};
CAFFEINE_DECLARE_KERNEL(CountPass);

// Puts the weighted sum of wide scalars into the status, and fails it if that is not finite.
struct TotalLoss {
  static constexpr const char* name = "total loss";
  static constexpr int kMostTerms = 32;
  std::vector<Tensor> terms;
  std::vector<double> weights;
  Tensor status;
  bool continues = false;  // adds to the sum so far
  Access access() const { return {terms, {status}}; }
};
CAFFEINE_DECLARE_KERNEL(TotalLoss);

// Crops, mirrors, centres and scales a batch that is laid out as data/batch_layout.hpp says.
struct TransformBatch {
  const void* raw;
  Tensor mean;  // optional: channels x height x width, where 1 x 1 serves every position
  float scale;
  Tensor data;
  Tensor labels;  // optional
  data::Framing framing = data::Framing::crop;
};
CAFFEINE_DECLARE_KERNEL(TransformBatch);

}  // namespace caffeine::ops
