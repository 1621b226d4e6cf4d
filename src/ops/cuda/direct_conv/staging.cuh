#pragma once

#include "ops/cuda/direct_conv/plan.hpp"
#include "ops/cuda/tiles/sink_view.hpp"
#include "ops/cuda/tiles/staging.cuh"

// Where a block's operands lie, in global and in shared memory.
namespace caffeine::ops::direct_conv {

using tiles::ChunkSource;
using tiles::kChunkBytes;

// The block's tile for one stage of its pipeline.
struct Tile {
  int item;
  int top;
  int left;
  int height;  // of the part inside the image
  int width;
  int first_pixel;

  __device__ __forceinline__ Tile(const Tiling& tiling, int stage) {
    const auto [strip, column] = tiling.across.divide(blockIdx.y + stage * gridDim.y);
    const auto [image, row] = tiling.down.divide(strip);
    item = image;
    top = row * tiling.height;
    left = column * tiling.width.value();
    height = min(tiling.height, tiling.image_height - top);
    width = tiling.image_width - left;
    first_pixel = (item * tiling.image_height + top) * tiling.image_width + left;
  }

  // In the whole batch; -1 past the end of the tile or of the image.
  __device__ __forceinline__ int pixel(const Tiling& tiling, int index) const {
    const auto [row, column] = tiling.width.divide(index);
    const int in_batch = first_pixel + row * tiling.image_width + column;
    return row < height && column < width ? in_batch : -1;
  }
};

__device__ __forceinline__ int own_tiles(const Plan& plan) {
  return plan.workers.divide(plan.tiling.count - 1 - blockIdx.y).quotient + 1;
}

// An index past the end gets the first one's offset, so that it reads what has been written.
__device__ __forceinline__ int offset_of_pixel(const Plan& plan, int index) {
  const auto [row, column] = plan.tiling.width.divide(index < plan.tiling.pixels() ? index : 0);
  return row * plan.patch.box.row_bytes + column * plan.patch.box.pixel_bytes;
}

template <class T>
__device__ __forceinline__ int offset_of_element(const Window& window, int index) {
  const auto [tap, channel] = window.channels.divide(index < window.elements ? index : 0);
  const auto [row, column] = window.width.divide(tap);
  return window.first_tap + row * window.row_step + column * window.column_step +
         channel * static_cast<int>(sizeof(T));
}

// An image, of which a box takes the part from `top` and `left`. It is zero outside.
template <class T>
struct Image {
  const T* first_pixel;
  int height;
  int width;
  int channels;
  int pitch;
};

// With 8 bytes, each copy for a pixel is of the next one's first channels.
template <int kBytes, class T>
__device__ __forceinline__ void copy_box(int to, const Box& box, const Image<T>& image, int top,
                                         int left) {
  const int row_pitch = image.width * image.pitch;
  tiles::copy_chunks<kBytes>(
      box.rows, box.row_chunks, box.row_bytes, image.first_pixel,
      [&](int in_row) {
        const auto [column, chunk] = box.pixel_chunks.divide(in_row);
        return to + column * box.pixel_bytes + chunk * kBytes;
      },
      [&](int in_row) {
        const auto [in_box, chunk] = box.pixel_chunks.divide(in_row);
        const unsigned column = left + in_box + (kBytes < kChunkBytes ? chunk : 0);
        const int channel = kBytes < kChunkBytes ? 0 : chunk * tiles::kChunk<T>;
        const unsigned rows = column < image.width && channel < image.channels ? image.height : 0;
        const unsigned first = column * image.pitch + channel;
        return [=](unsigned row) {
          return ChunkSource{first + (top + row) * row_pitch, top + row < rows};
        };
      });
}

template <class T>
__device__ __forceinline__ Image<T> image_of(const tiles::Rows& batch, int item, int height,
                                             int width, int first_channel, int channels) {
  const int first = item * height * width * batch.pitch + first_channel;
  return {static_cast<const T*>(batch.data) + first, height, width, channels - first_channel,
          batch.pitch};
}

template <class T>
__device__ __forceinline__ void copy_patch(const Plan& plan, int buffer, const tiles::Rows& source,
                                           const Tile& tile, bool thin) {
  const Patch& patch = plan.patch;
  const int to = plan.patch_place + buffer * plan.buffer_bytes;
  const Image<T> image = image_of<T>(source, tile.item, patch.image_height, patch.image_width, 0,
                                     plan.window.channels.value());
  if (sizeof(T) == 2 && thin) {
    copy_box<kChunkBytes / 2>(to, patch.box, image, tile.top - patch.top, tile.left - patch.left);
  } else {
    copy_box<kChunkBytes>(to, patch.box, image, tile.top - patch.top, tile.left - patch.left);
  }
}

// Zeros the lines of a transposed panel that fill its last step.
__device__ __forceinline__ void clear_tail(int place, const tiles::Panel& panel, int used_lines) {
  for (int i = used_lines * panel.pitch + threadIdx.x * kChunkBytes; i < panel.bytes();
       i += blockDim.x * kChunkBytes) {
    store(tiles::shared_at<float>(place + i), Vec<float, 4>{});
  }
}

template <class T>
__device__ __forceinline__ void copy_thin_filters(const Plan& plan, const T* first, int filters) {
  constexpr int kTapBytes = kThinChannels * sizeof(T);
  const Window& window = plan.window;
  const int filter_size = window.filter_height * window.filter_width * window.filter_channels;
  tiles::copy_chunks<kTapBytes>(
      min(plan.panel.lines, filters), plan.panel_box.row_chunks, plan.panel.pitch, first,
      [&](int tap) { return plan.panel_place + tap * kTapBytes; },
      [&](int tap) {
        const auto [row, column] = window.width.divide(tap);
        const bool inside = row < window.filter_height && column < window.filter_width;
        const int offset = (row * window.filter_width + column) * window.filter_channels;
        return [=](unsigned filter) { return ChunkSource{filter * filter_size + offset, inside}; };
      });
}

template <class T, bool kDataPass>
__device__ __forceinline__ void copy_filters(const Plan& plan, const T* w, int first_column) {
  const Window& window = plan.window;
  const int columns = plan.columns - first_column;
  const int taps = window.filter_height * window.filter_width;
  if constexpr (kDataPass) {
    clear_tail(plan.panel_place, plan.panel, window.elements);
    const Image<T> filters{w + first_column, window.channels.value(), taps, columns, plan.columns};
    copy_box<kChunkBytes>(plan.panel_place, plan.panel_box, filters, 0, 0);
  } else if (const T* first = w + first_column * taps * window.filter_channels; window.thin()) {
    copy_thin_filters(plan, first, columns);
  } else {
    tiles::copy_panel<false>(plan.panel_place, plan.panel, first, window.elements, columns,
                             window.elements);
  }
}

}  // namespace caffeine::ops::direct_conv
