#pragma once

#include "ops/cuda/tiles/layout.hpp"
#include "ops/cuda/tiles/ptx.cuh"

namespace caffeine::ops::tiles {

template <class T>
inline constexpr int kChunk = kChunkBytes / sizeof(T);

// Where a chunk comes from, in elements, unless it is zeros.
struct ChunkSource {
  unsigned offset;
  bool read;
};

// Starts to copy lines of chunks to shared memory. A thread keeps to one chunk of the lines, so
// that little is computed for each: `place_of(chunk)` is its place in the first line, and
// `sources_of(chunk)` is a function from a line to a ChunkSource.
template <int kBytes = kChunkBytes, class T, class PlaceOf, class SourcesOf>
__device__ __forceinline__ void copy_chunks(int lines, const Divisor& chunks, int pitch,
                                            const T* from, PlaceOf place_of, SourcesOf sources_of) {
  constexpr int kAtOnce = 4;
  const auto [first_line, first_chunk] = chunks.divide(threadIdx.x);
  const int step = max(chunks.divide(blockDim.x).quotient, 1);
  if (first_line >= step) return;
#pragma unroll 1
  for (int chunk = first_chunk; chunk < chunks.value(); chunk += blockDim.x) {
    const int place = place_of(chunk);
    const auto source_of = sources_of(chunk);
#pragma unroll 1
    for (int first = first_line; first < lines; first += kAtOnce * step) {
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int line = first + i * step;
        const ChunkSource source = source_of(line);
        copy_async<kBytes>(place + line * pitch, from + source.offset, source.read, line < lines);
      }
    }
  }
}

// Starts to fill a panel from the corner of a matrix with `outer` x `depth` elements left. Zeros
// follow the depth. Lines past `outer` feed only results that nobody keeps.
template <bool kTransposed, class T>
__device__ __forceinline__ void copy_panel(int to, const Panel& panel, const T* corner, int pitch,
                                           int outer, int depth) {
  copy_chunks(
      kTransposed ? panel.lines : min(panel.lines, outer), panel.chunks, panel.pitch, corner,
      [&](int chunk) { return to + chunk * kChunkBytes; },
      [&](int chunk) {
        const int first = chunk * kChunk<T>;
        const bool inside = first < (kTransposed ? outer : depth);
        return [=](unsigned line) {
          return ChunkSource{line * pitch + first, inside && (!kTransposed || line < depth)};
        };
      });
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
