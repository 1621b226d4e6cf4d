#pragma once

#include <memory>
#include <string>

#include "caffeine/blob.hpp"

namespace caffeine {

// Memory whose address is known only once the whole program is.
struct Buffer {
  enum class Use { none, read, write };

  size_t bytes = 0;
  const Blob::Storage* storage = nullptr;  // set if a Blob owns the memory
  std::shared_ptr<void> memory;            // set if it lasts from pass to pass
  bool constant = false;                   // changes only when a Blob's version does
  bool scratch = false;                    // for one step
  void* address = nullptr;
  Use declared = Use::none;  // by the step that is running

  bool in_arena() const { return storage == nullptr && !memory; }
};

// Planar is Caffe's order. Channels-last moves axis 1 to the end.
enum class Layout { planar, channels_last };

// Channels-last activations are padded with zeros to a multiple of this many channels, and start on
// one, so that every kernel can use 16-byte accesses.
inline constexpr int kChannelPack = 8;

// Planar tensors of numbers are f32 or f64; channels-last ones are f32, bf16 or f16.
struct Format {
  DType type = DType::f32;
  Layout layout = Layout::planar;
  friend bool operator==(Format, Format) = default;
};

// A place in a Buffer, seen as items x channels x positions. A default Tensor is "none".
struct Tensor {
  std::shared_ptr<Buffer> buffer;
  int64_t offset = 0;  // in elements
  Shape shape;         // always in Caffe's order
  DType type = DType::f32;
  Layout layout = Layout::planar;
  int64_t pitch = 1;    // the channels that are stored, of which a slice has only some
  int64_t padding = 0;  // zero channels after the real ones, which a writer must fill

  explicit operator bool() const { return buffer != nullptr; }
  Format format() const { return {type, layout}; }
  bool channels_last() const { return layout == Layout::channels_last; }

  int64_t count() const { return element_count(shape); }
  int64_t items() const { return shape.empty() ? 1 : shape[0]; }
  int64_t channels() const { return shape.size() < 2 ? 1 : shape[1]; }
  int64_t positions() const;
  int64_t pixels() const { return items() * positions(); }
  int64_t lanes() const { return channels() + padding; }
  bool dense() const { return pitch == lanes(); }
  size_t bytes() const { return pixels() * lanes() * size_of(type); }
  // Elements from the first to the last, gaps included.
  int64_t span() const;

  Tensor slice(int64_t first_channel, int64_t channel_count) const;
  // The same memory with its padding counted as channels.
  Tensor padded() const;
  // The same dense planar memory in another shape.
  Tensor reshaped(const Shape& other) const;
  // Planar, with axes [first, end) as the channels.
  Tensor around(int first_axis, int end_axis) const;

  // For the running step, which must have declared the access. Null for "none".
  template <class T = void>
  const T* data() const {
    return static_cast<const T*>(address(Buffer::Use::read));
  }
  template <class T = void>
  T* mutable_data() const {
    return static_cast<T*>(address(Buffer::Use::write));
  }

 private:
  void* address(Buffer::Use use) const;
};

// A dense tensor with no memory yet. With `pad`, a channels-last one gets its padding.
Tensor make_tensor(const Shape& shape, Format format, bool pad = true);
std::string describe(const Tensor& tensor);  // "64x20x24x24 bf16 nhwc/24"

}  // namespace caffeine
