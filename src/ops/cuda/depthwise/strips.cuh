#pragma once

#include "ops/cuda/depthwise/plan.hpp"
#include "ops/cuda/tiles/sink_writer.cuh"

// How a thread finds its strips and reads their rows.
namespace caffeine::ops::depthwise {

inline constexpr int kTaps = kSide * kSide;
inline constexpr int kPrefetchRows = 3;  // how far ahead L2 is asked for rows
template <class T>
inline constexpr int kChannels = kThreadBytes / sizeof(T);
template <class T>
using Values = Vec<float, kChannels<T>>;
template <class T, tiles::SinkKind kKind>
using Writer = tiles::SinkWriter<T, kChannels<T>, kKind>;

struct Images {
  tiles::Rows pixels;
  int height;
  int width;
};

struct Arguments {
  Plan plan;
  int channels;
  Images source;
  Images tiled;  // has pixels only in the weights pass
  int top;       // the padding of the source
  int left;
  const void* weights;
  bool flipped;
  bool early_parameters;
  tiles::SinkView sink;
  float* partials;
};

struct Strip {
  int item;
  int first_row;
  int end_row;
  int column;
};

template <class T>
__device__ __forceinline__ int first_channel(const Plan& plan) {
  return blockIdx.x * plan.lanes * kChannels<T>;
}

template <class T>
__device__ __forceinline__ int own_channel(const Plan& plan) {
  return first_channel<T>(plan) + threadIdx.x % plan.lanes * kChannels<T>;
}

// True for one thread of each channel.
__device__ __forceinline__ bool leads(const Plan& plan) {
  return blockIdx.y == 0 && threadIdx.x < plan.lanes;
}

template <class Action>
__device__ __forceinline__ void for_own_strips(const Plan& plan, Action action) {
  for (int index = blockIdx.y * plan.slots + threadIdx.x / plan.lanes; index < plan.strips;
       index += gridDim.y * plan.slots) {
    const auto [band, across] = plan.across.divide(index);
    const auto [item, down] = plan.down.divide(band);
    const int row = down * plan.strip_rows;
    action(Strip{item, row, min(row + plan.strip_rows, plan.rows), across * kStripWidth});
  }
}

// What a Slider reads, by offsets in elements. This one gives the values as they are stored.
template <class T>
struct StoredPixels {
  using Loaded = tiles::Words<T, kChannels<T>>;

  const T* data;

  __device__ explicit StoredPixels(const Images& images)
      : data(static_cast<const T*>(images.pixels.data)) {}
  __device__ __forceinline__ Loaded load(int offset) const { return Loaded::at(data + offset); }
  __device__ __forceinline__ void prefetch(int offset) const {
    tiles::prefetch_to_l2(data + offset);
  }
  // Outside the image, `loaded` is all zeros.
  __device__ __forceinline__ Values<T> decode(const Loaded& loaded, bool /*inside*/) const {
    return loaded.values();
  }
};

// Goes down a few columns of an image, kRows at a time, and loads one turn ahead of its caller. It
// gives zeros outside the image, and outside the rows that it is told to read.
template <class Source, int kRows, int kColumns>
class Slider {
 public:
  __device__ __forceinline__ Slider(const Source& source, const Images& images, int item, int row,
                                    int column, int channel, int first_row, int end_row)
      : source_(source),
        images_(images),
        row_(row - max(first_row, 0)),
        rows_(max(min(end_row, images.height) - max(first_row, 0), 0)),
        offset_(((item * images.height + row) * images.width + column) * images.pixels.pitch +
                channel) {
    for (int j = 0; j < kColumns; ++j) {
      inside_[j] = static_cast<unsigned>(column + j) < images.width;
    }
    // Threads that share a sector ask for different columns; the next strips, for the outer ones.
    const int own = kColumns == 2 ? threadIdx.x % 2 : 1 + threadIdx.x % (kColumns == 4 ? 2 : 4);
    prefetched_rows_ = static_cast<unsigned>(column + own) < images.width ? rows_ : 0;
    to_own_column_ = own * images.pixels.pitch;
    for (int ahead = kRows; ahead < kPrefetchRows; ++ahead) prefetch(ahead);
    load_next();
  }

  template <class Value>
  __device__ __forceinline__ void take(Value (&to)[kRows][kColumns]) {
    for (int i = 0; i < kRows; ++i) {
      for (int j = 0; j < kColumns; ++j) {
        to[i][j] = source_.decode(next_[i][j], row_ - kRows + i < rows_ && inside_[j]);
      }
    }
    load_next();
  }

 private:
  __device__ __forceinline__ void prefetch(int ahead) const {
    if (row_ + ahead >= prefetched_rows_) return;
    source_.prefetch(offset_ + to_own_column_ + ahead * images_.width * images_.pixels.pitch);
  }

  __device__ __forceinline__ void load_next() {
    const int pitch = images_.pixels.pitch;
    for (int i = 0; i < kRows; ++i) {
      for (int j = 0; j < kColumns; ++j) {
        next_[i][j] = {};
        if (row_ < rows_ && inside_[j]) next_[i][j] = source_.load(offset_ + j * pitch);
      }
      prefetch(kPrefetchRows);
      ++row_;
      offset_ += images_.width * pitch;
    }
  }

  const Source& source_;
  const Images& images_;
  unsigned row_;  // from the first that is read
  unsigned rows_;
  int offset_;
  unsigned prefetched_rows_;
  int to_own_column_;
  bool inside_[kColumns];
  typename Source::Loaded next_[kRows][kColumns];
};

// A turn takes the last rows of one window, which are also rows of the windows below it.
template <class T, int kStride>
struct Windows {
  static constexpr int kColumns = (kStripWidth - 1) * kStride + kSide;
  static constexpr int kBelow = (kSide - 1) / kStride;
  using Turn = Values<T>[kStride][kColumns];

  template <class Source>
  __device__ __forceinline__ static Slider<Source, kStride, kColumns> slider(
      const Source& source, const Arguments& arguments, const Strip& strip, int channel) {
    const int first = strip.first_row * kStride - arguments.top;
    return {source,
            arguments.source,
            strip.item,
            first + kSide - (kBelow + 1) * kStride,
            strip.column * kStride - arguments.left,
            channel,
            first,
            (strip.end_row - 1) * kStride - arguments.top + kSide};
  }

  // Calls action(windows below, column in the strip, tap, value) for each use of a turn's values.
  template <class Action>
  __device__ __forceinline__ static void for_each_use(const Turn& turn, Action action) {
#pragma unroll
    for (int use = 0; use < (kBelow + 1) * kStride * kStripWidth * kSide; ++use) {
      const int tap_column = use % kSide;
      const int column = use / kSide % kStripWidth;
      const int row = use / kSide / kStripWidth % kStride;
      const int below = use / kSide / kStripWidth / kStride;
      const int tap_row = kSide - (below + 1) * kStride + row;
      if (tap_row < 0) continue;
      action(below, column, tap_row * kSide + tap_column, turn[row][column * kStride + tap_column]);
    }
  }
};

}  // namespace caffeine::ops::depthwise
