#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "caffeine/synced_memory.hpp"
#include "caffeine/types.hpp"

namespace caffe {
class BlobProto;
}

namespace caffeine {

// An array in Caffe's layout (row-major, so NCHW) with its gradient, on the CPU and a GPU.
class Blob {
 public:
  // Data or diff: a place in a SyncedMemory that other Blobs may share.
  struct Storage {
    std::shared_ptr<SyncedMemory> memory;
    size_t offset = 0;  // in bytes
    size_t capacity = 0;

    const void* read(Device device) const;
    void* write(Device device) const;
  };

  Blob() : Blob(Shape{0}) {}
  explicit Blob(const Shape& shape, DType type = DType::f32, Device device = {});
  Blob(int64_t num, int64_t channels, int64_t height, int64_t width)
      : Blob(Shape{num, channels, height, width}) {}
  Blob(const Blob&) = delete;
  Blob& operator=(const Blob&) = delete;
  Blob(Blob&&) = default;
  Blob& operator=(Blob&&) = default;
  ~Blob() = default;

  // Allocates nothing. Storage that is large enough is kept, with its contents.
  void Reshape(const Shape& shape);
  void Reshape(int64_t num, int64_t channels, int64_t height, int64_t width) {
    Reshape(Shape{num, channels, height, width});
  }
  void ReshapeLike(const Blob& other) { Reshape(other.shape()); }
  // Drops the contents if the type changes.
  void set_type(DType type);
  void set_device(Device device);

  DType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int64_t shape(int axis) const { return shape_[CanonicalAxisIndex(axis)]; }
  int num_axes() const { return static_cast<int>(shape_.size()); }
  int64_t count() const { return count_; }
  int64_t count(int first_axis, int end_axis) const;
  int64_t count(int first_axis) const { return count(first_axis, num_axes()); }
  // Turns a negative axis into one counted from the front; throws if there is no such axis.
  int CanonicalAxisIndex(int axis) const;
  std::string shape_string() const;  // "64 3 28 28 (150528)"

  // For Blobs of up to four axes; a missing axis has size 1.
  int64_t num() const { return legacy_size(0); }
  int64_t channels() const { return legacy_size(1); }
  int64_t height() const { return legacy_size(2); }
  int64_t width() const { return legacy_size(3); }
  int64_t offset(int64_t n, int64_t c = 0, int64_t h = 0, int64_t w = 0) const;

  // T must be the Blob's type. A pointer may be written through until the next pass or the next
  // access from the other device; after that, ask again.
  // clang-format off
  template <class T = float> const T* cpu_data() const { return read<T>(data_, Device::cpu()); }
  template <class T = float> const T* cpu_diff() const { return read<T>(diff_, Device::cpu()); }
  template <class T = float> const T* gpu_data() const { return read<T>(data_, gpu()); }
  template <class T = float> const T* gpu_diff() const { return read<T>(diff_, gpu()); }
  template <class T = float> T* mutable_cpu_data() { return write<T>(data_, Device::cpu()); }
  template <class T = float> T* mutable_cpu_diff() { return write<T>(diff_, Device::cpu()); }
  template <class T = float> T* mutable_gpu_data() { return write<T>(data_, gpu()); }
  template <class T = float> T* mutable_gpu_diff() { return write<T>(diff_, gpu()); }
  // clang-format on
  template <class T = float>
  T data_at(int64_t n, int64_t c, int64_t h, int64_t w) const {
    return cpu_data<T>()[offset(n, c, h, w)];
  }
  template <class T = float>
  T diff_at(int64_t n, int64_t c, int64_t h, int64_t w) const {
    return cpu_diff<T>()[offset(n, c, h, w)];
  }

  // Copies that work for every element type. The setters want count() values.
  std::vector<double> data_values() const { return values(data_); }
  std::vector<double> diff_values() const { return values(diff_); }
  void set_data_values(std::span<const double> values) { set_values(data_, values); }
  void set_diff_values(std::span<const double> values) { set_values(diff_, values); }

  // Takes the other's storage. Refuses an empty source, another size and another type.
  void ShareData(const Blob& other);
  void ShareDiff(const Blob& other);
  // A view of items [begin, end) of the first axis, sharing data and diff.
  Blob Slice(int64_t begin, int64_t end) const;
  void CopyFrom(const Blob& source, bool copy_diff = false, bool reshape = false);

  // Old four-axis sizes match from the right.
  bool ShapeEquals(const caffe::BlobProto& proto) const;
  void FromProto(const caffe::BlobProto& proto, bool reshape = true);
  void ToProto(caffe::BlobProto* proto, bool write_diff = false) const;

  const Storage& data() const { return data_; }
  const Storage& diff() const { return diff_; }

 private:
  template <class T>
  const T* read(const Storage& storage, Device device) const {
    require_type(dtype_of<T>());
    return static_cast<const T*>(storage.read(device));
  }
  template <class T>
  T* write(const Storage& storage, Device device) {
    require_type(dtype_of<T>());
    return static_cast<T*>(storage.write(device));
  }
  Device gpu() const { return device_.is_gpu() ? device_ : Device::gpu(0); }
  size_t bytes() const { return count_ * size_of(type_); }
  void require_type(DType asked) const;
  void require_shareable(const Blob& other) const;
  int64_t legacy_size(int axis) const;
  std::vector<double> values(const Storage& storage) const;
  void set_values(const Storage& storage, std::span<const double> values);

  Shape shape_;
  int64_t count_ = 0;
  DType type_;
  Device device_;
  Storage data_;
  Storage diff_;
};

using Blobs = std::vector<Blob*>;

// The shape that a stored blob claims, in the current or the four-axis form.
Shape shape_of(const caffe::BlobProto& proto);

}  // namespace caffeine
