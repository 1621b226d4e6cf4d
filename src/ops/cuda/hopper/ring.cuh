#pragma once

#include "ops/cuda/hopper/arguments.hpp"
#include "ops/cuda/hopper/ptx.cuh"

namespace caffeine::ops::hopper {

// One warp's position in a queue of tiles.
class Ring {
 public:
  __device__ __forceinline__ explicit Ring(const RingLayout& layout)
      : stage_bytes_(layout.stage_bytes),
        first_tile_(shared_address(layout.offset)),
        first_barrier_(shared_address(layout.barriers)),
        end_barrier_(first_barrier_ + layout.stages * kBarrierBytes) {
    rewind();
  }

  // Called by the whole block, before publish_barriers().
  __device__ __forceinline__ void init(int writers, int readers) {
    barrier_ += threadIdx.x * kBarrierBytes;
    if (barrier_ >= end_barrier_) return;
    init_barrier(full(), writers);
    init_barrier(empty(), readers);
  }

  __device__ __forceinline__ uint32_t tile() const { return tile_; }
  __device__ __forceinline__ uint32_t full() const { return barrier_; }
  __device__ __forceinline__ uint32_t empty() const { return barrier_ + kBarrierBytes / 2; }
  __device__ __forceinline__ void wait_full() const { wait_for_phase(full(), lap_); }
  __device__ __forceinline__ void wait_empty() const { wait_for_phase(empty(), lap_ ^ 1); }

  __device__ __forceinline__ void advance() {
    const bool wraps = barrier_ == end_barrier_ - kBarrierBytes;
    barrier_ = wraps ? first_barrier_ : barrier_ + kBarrierBytes;
    tile_ = wraps ? first_tile_ : tile_ + stage_bytes_;
    lap_ ^= wraps;
  }
  __device__ __forceinline__ void skip(int count) {
    barrier_ += count * kBarrierBytes;
    for (; barrier_ >= end_barrier_; lap_ ^= 1) barrier_ -= end_barrier_ - first_barrier_;
    tile_ = first_tile_ + (barrier_ - first_barrier_) / kBarrierBytes * stage_bytes_;
  }
  __device__ __forceinline__ void rewind() {
    tile_ = first_tile_;
    barrier_ = first_barrier_;
    lap_ = 0;
  }

 private:
  static constexpr int kBarrierBytes = RingLayout::kBarrierBytes;

  const uint32_t stage_bytes_, first_tile_, first_barrier_, end_barrier_;
  uint32_t tile_, barrier_, lap_;
};

// A stage that products in flight are still reading. One lane answers for the warp.
class HeldStage {
 public:
  __device__ __forceinline__ void take(Ring& ring) {
    barrier_ = lane_index() == 0 ? ring.empty() : 0;
    ring.advance();
  }
  __device__ __forceinline__ void release() {
    arrive_if(barrier_ != 0, barrier_);
    barrier_ = 0;
  }

 private:
  uint32_t barrier_ = 0;
};

// The run of a Gather that starts at one place.
class Run {
 public:
  __device__ __forceinline__ Run(const Gather& gather, int place) : gather_(gather) {
    const auto [line, w] = gather.line.divide(place);
    const auto [item, h] = gather.lines.divide(line);
    start_ = gather.flat ? make_int3(place, 0, 0)
                         : make_int3(gather.origin_w + w * gather.stride_w,
                                     gather.origin_h + h * gather.stride_h, item);
  }

  __device__ __forceinline__ void copy(uint32_t to, uint32_t barrier, int channel, int right = 0,
                                       int down = 0) const {
    const int4 start = make_int4(channel, start_.x, start_.y, start_.z);
    if (gather_.flat) {
      copy_box(to, barrier, gather_.map, start);
    } else {
      copy_run(to, barrier, gather_.map, start, right, down);
    }
  }

 private:
  const Gather& gather_;
  int3 start_;
};

}  // namespace caffeine::ops::hopper
