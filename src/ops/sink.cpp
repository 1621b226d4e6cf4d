#include "ops/sink.hpp"

#include "core/portable.hpp"

namespace caffeine::ops {

Access Sink::access(std::vector<Tensor> reads) const {
  reads.insert(reads.end(), {bias, addend, gate, mask, partner, center});
  return {std::move(reads), {pooled ? pooled : tensor, choices, sums, moments, signs}};
}

Sink Sink::viewed(const std::function<Tensor(const Tensor&)>& view) const {
  Sink result = *this;
  for (Tensor* part : {&result.tensor, &result.addend, &result.gate, &result.partner,
                       &result.pooled, &result.choices}) {
    if (*part) *part = view(*part);
  }
  return result;
}

int64_t sums_pitch(int64_t channels) { return round_up(channels, kChannelPack); }

Tensor make_sums(Program& program, int rows, int64_t channels) {
  const Target& target = program.target();
  const bool ordered = target.device.is_gpu() && target.deterministic;
  return program.zeroed({ordered ? 1 + kMostOrderedBlocks : 1, rows, sums_pitch(channels)},
                        target.wide());
}

Tensor make_mask(const Program& program, const Tensor& tensor) {
  const int64_t packs = tensor.lanes() / (tensor.channels_last() ? kChannelPack : 1);
  return program.temporary({tensor.pixels(), packs}, {DType::u8});
}

Tensor sums_rows(const Tensor& sums) {
  Tensor result = sums;
  result.shape = {sums.shape[1], sums.shape[2]};
  result.pitch = sums.shape[2];
  return result;
}

Tensor sums_row(const Tensor& sums, int row, int64_t channels) {
  Tensor result = sums;
  result.offset += row * sums.shape[2];
  result.shape = {channels};
  result.pitch = 1;
  return result;
}

}  // namespace caffeine::ops
