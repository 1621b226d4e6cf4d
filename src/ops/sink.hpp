#pragma once

#include "runtime/program.hpp"

namespace caffeine::ops {

// Where a result goes, and the work that is done on its way there in place of further passes over
// memory. All but `tensor` is optional. In order, for value v of channel c:
//
//   v += bias[c] + addend;   if (relu) v = max(v, 0), keeping a NaN;   v = 0 where the gate is shut
//   tensor = v
//   sums[0][c] += v;   sums[1][c] += v * (partner - center[c]);   the moments take in v
//
// Bias, relu, moments, signs and pooling occur only in forward passes, and only convolutions take
// them.
struct Sink {
  Tensor tensor;
  Tensor bias;    // one value a lane, in the tensor's type
  Tensor addend;  // of the tensor's shape and format, like gate and partner; each has its own pitch
  bool relu = false;

  // At most one of these. A gate is open where it is above 0. A mask is dense, with a byte for each
  // pixel and pack of 8 channels (of 1 if planar), in which bit i opens channel i.
  Tensor gate;
  Tensor mask;
  // The reader applies the mask again, so only the sums need it.
  bool mask_is_optional = false;

  // From make_sums(), so zero at first. The second row is there if there is a partner.
  Tensor sums;
  Tensor partner;
  Tensor center;  // wide, one value a lane

  // From make_sums(), three rows: sums of (v - pivot) and its square, and the pivot. A kernel for a
  // 16-bit type may leave the pivot at 0.
  Tensor moments;

  // Receives a mask, laid out as above, of where the result is above 0. Only with relu.
  Tensor signs;

  // Only with relu and perhaps bias. Receive the result of a MaxPool with relu, 2x2 windows and
  // stride 2; choices are optional. `tensor` then only gives the shape, and is not written.
  Tensor pooled;
  Tensor choices;

  explicit operator bool() const { return static_cast<bool>(tensor); }
  bool only_sums() const { return !(bias || addend || relu || gate || mask || partner || moments); }
  bool plain() const { return only_sums() && !sums; }
  // Adds what the sink reads and writes to what a kernel reads.
  Access access(std::vector<Tensor> reads) const;
  // Applies a change of view to every tensor that is shaped like the result.
  Sink viewed(const std::function<Tensor(const Tensor&)>& view) const;
};

// Zeroed rows of wide per-channel totals; row r starts at element r * sums_pitch(channels). Unless
// the target is deterministic, a GPU kernel adds to them atomically.
Tensor make_sums(Program& program, int rows, int64_t channels);
int64_t sums_pitch(int64_t channels);
// The rows, as a planar matrix.
Tensor sums_rows(const Tensor& sums);
// One row, as a planar vector of `channels` values.
Tensor sums_row(const Tensor& sums, int row, int64_t channels);

// An unfilled mask for a tensor.
Tensor make_mask(const Program& program, const Tensor& tensor);

// A deterministic GPU kernel leaves one copy of the rows for each block after the totals.
inline constexpr int kMostOrderedBlocks = 128;

}  // namespace caffeine::ops
