#pragma once

#include "ops/cuda/tiles/layout.hpp"
#include "ops/cuda/tiles/ptx.cuh"

namespace caffeine::ops::tiles {

template <class T>
inline constexpr int kChunk = kChunkBytes / sizeof(T);

// Starts to fill a panel's first lines. `line_start(line)` is in elements from `from`, or negative
// for a line of zeros; elements from `width` on are zeros too.
template <class T, class LineStart>
__device__ __forceinline__ void copy_lines(int to, const Panel& panel, int lines, const T* from,
                                           int width, LineStart line_start) {
#pragma unroll 2
  for (int i = threadIdx.x; i < lines * panel.chunks.value(); i += blockDim.x) {
    const auto [line, chunk] = panel.chunks.divide(i);
    const int start = line_start(line);
    copy_async(to + line * panel.pitch + chunk * kChunkBytes, from + (start + chunk * kChunk<T>),
               start >= 0 && chunk * kChunk<T> < width);
  }
}

// Starts to fill a panel from the corner of a matrix with `outer` x `depth` elements left. Zeros
// follow the depth. Lines past `outer` feed only results that nobody keeps.
template <bool kTransposed, class T>
__device__ __forceinline__ void copy_panel(int to, const Panel& panel, const T* corner, int pitch,
                                           int outer, int depth) {
  if constexpr (kTransposed) {
    copy_lines(to, panel, panel.lines, corner, outer,
               [&](int line) { return line < depth ? line * pitch : -1; });
  } else {
    copy_lines(to, panel, min(panel.lines, outer), corner, depth,
               [&](int line) { return line * pitch; });
  }
}

// A ring of buffers, which copies fill ahead of their use. Both `copy` and `use` take the number of
// a stage and that of its buffer. Copies that were started before belong to the first stage.
template <int kBuffers, class Copy>
class Pipeline {
 public:
  __device__ __forceinline__ Pipeline(int stages, Copy copy) : stages_(stages), copy_(copy) {
#pragma unroll 1
    for (int stage = 0; stage < kBuffers - 1; ++stage) start(stage);
  }

  template <class Use>
  __device__ __forceinline__ void run(Use use) const {
#pragma unroll 1
    for (int stage = 0; stage < stages_; ++stage) {
      await_copies<kBuffers - 2>();
      __syncthreads();
      start(stage + kBuffers - 1);
      use(stage, stage % kBuffers);
    }
  }

 private:
  __device__ __forceinline__ void start(int stage) const {
    if (stage < stages_) copy_(stage, stage % kBuffers);
    commit_copies();
  }

  int stages_;
  Copy copy_;
};

template <int kBuffers, class Copy>
__device__ __forceinline__ Pipeline<kBuffers, Copy> start_pipeline(int stages, Copy copy) {
  return {stages, copy};
}

}  // namespace caffeine::ops::tiles
