#include "caffeine/blob.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "caffeine/proto.hpp"
#include "core/require.hpp"

namespace caffeine {
namespace {

template <class Action>
void with_element_type(DType type, Action&& action) {
  switch (type) {
    case DType::f32: return action(float{});
    case DType::f64: return action(double{});
    case DType::i32: return action(int32_t{});
    case DType::i64: return action(int64_t{});
    case DType::u8: return action(uint8_t{});
    default: fail("a Blob cannot hold {}", to_string(type));
  }
}

template <class Values>
void store(DType type, const Blob::Storage& storage, const Values& values) {
  with_element_type(type, [&]<class T>(T) {
    std::copy(values.begin(), values.end(), static_cast<T*>(storage.write(Device::cpu())));
  });
}

bool has_legacy_shape(const BlobProto& proto) {
  return proto.has_num() || proto.has_channels() || proto.has_height() || proto.has_width();
}

}  // namespace

const void* Blob::Storage::read(Device device) const {
  memory->set_device(device);
  const void* base = device.is_gpu() ? memory->gpu_data() : memory->cpu_data();
  return static_cast<const char*>(base) + offset;
}

void* Blob::Storage::write(Device device) const {
  memory->set_device(device);
  void* base = device.is_gpu() ? memory->mutable_gpu_data() : memory->mutable_cpu_data();
  return static_cast<char*>(base) + offset;
}

Blob::Blob(const Shape& shape, DType type, Device device) : type_(type), device_(device) {
  with_element_type(type, [](auto) {});
  Reshape(shape);
}

void Blob::Reshape(const Shape& shape) {
  require(shape.size() <= kMaxAxes, "a shape has {} axes; the limit is {}", shape.size(), kMaxAxes);
  count_ = element_count(shape);
  shape_ = shape;
  for (Storage* storage : {&data_, &diff_}) {
    if (storage->memory && bytes() <= storage->capacity) continue;
    *storage = {std::make_shared<SyncedMemory>(bytes(), device_), 0, bytes()};
  }
}

void Blob::set_type(DType type) {
  if (type != type_) *this = Blob(shape_, type, device_);
}

void Blob::set_device(Device device) {
  data_.memory->set_device(device);
  diff_.memory->set_device(device);
  device_ = device;
}

int64_t Blob::count(int first_axis, int end_axis) const {
  if (first_axis < 0 || first_axis > end_axis || end_axis > num_axes()) {
    fail("axes {} to {} are not within shape {}", first_axis, end_axis, to_string(shape_));
  }
  return element_count(Shape(shape_.begin() + first_axis, shape_.begin() + end_axis));
}

int Blob::CanonicalAxisIndex(int axis) const {
  if (axis < -num_axes() || axis >= num_axes()) {
    fail("axis {} is out of range for shape {}, which has {} axes", axis, to_string(shape_),
         num_axes());
  }
  return axis < 0 ? axis + num_axes() : axis;
}

std::string Blob::shape_string() const {
  return fmt::format("{}{}({})", fmt::join(shape_, " "), shape_.empty() ? "" : " ", count_);
}

int64_t Blob::legacy_size(int axis) const {
  if (num_axes() > 4) {
    fail("num, channels, height and width need at most 4 axes; the shape is {}", to_string(shape_));
  }
  return axis < num_axes() ? shape_[axis] : 1;
}

int64_t Blob::offset(int64_t n, int64_t c, int64_t h, int64_t w) const {
  // One past the last item is allowed, for the end of a range.
  const auto within = [](int64_t index, int64_t size) { return index >= 0 && index <= size; };
  if (!within(n, num()) || !within(c, channels()) || !within(h, height()) || !within(w, width())) {
    fail("index ({}, {}, {}, {}) is outside shape {}", n, c, h, w, to_string(shape_));
  }
  return ((n * channels() + c) * height() + h) * width() + w;
}

void Blob::require_type(DType asked) const {
  if (asked != type_) fail("a Blob of {} was accessed as {}", to_string(type_), to_string(asked));
}

std::vector<double> Blob::values(const Storage& storage) const {
  std::vector<double> result;
  with_element_type(type_, [&]<class T>(T) {
    const T* first = read<T>(storage, Device::cpu());
    result.assign(first, first + count_);
  });
  return result;
}

void Blob::set_values(const Storage& storage, std::span<const double> values) {
  require(std::ssize(values) == count_, "{} values were given for a Blob of {}", values.size(),
          count_);
  store(type_, storage, values);
}

void Blob::require_shareable(const Blob& other) const {
  require(other.count_ > 0, "an empty Blob has no storage to share");
  require(other.count_ == count_ && other.type_ == type_,
          "a Blob of {} {} cannot share the storage of one of {} {}", to_string(shape_),
          to_string(type_), to_string(other.shape_), to_string(other.type_));
}

void Blob::ShareData(const Blob& other) {
  require_shareable(other);
  data_ = {other.data_.memory, other.data_.offset, bytes()};
}

void Blob::ShareDiff(const Blob& other) {
  require_shareable(other);
  diff_ = {other.diff_.memory, other.diff_.offset, bytes()};
}

Blob Blob::Slice(int64_t begin, int64_t end) const {
  require(0 <= begin && begin <= end && end <= shape(0), "items {} to {} are not within shape {}",
          begin, end, to_string(shape_));
  Shape part = shape_;
  part[0] = end - begin;
  Blob view(part, type_, device_);
  const size_t skipped = begin * count(1) * size_of(type_);
  view.data_ = {data_.memory, data_.offset + skipped, view.bytes()};
  view.diff_ = {diff_.memory, diff_.offset + skipped, view.bytes()};
  return view;
}

void Blob::CopyFrom(const Blob& source, bool copy_diff, bool reshape) {
  require(reshape || source.shape_ == shape_, "a Blob of shape {} cannot be copied into one of {}",
          to_string(source.shape_), to_string(shape_));
  require_type(source.type_);
  ReshapeLike(source);
  const void* from = (copy_diff ? source.diff_ : source.data_).read(Device::cpu());
  std::memmove((copy_diff ? diff_ : data_).write(Device::cpu()), from, bytes());
}

Shape shape_of(const BlobProto& proto) {
  if (has_legacy_shape(proto))
    return {proto.num(), proto.channels(), proto.height(), proto.width()};
  return {proto.shape().dim().begin(), proto.shape().dim().end()};
}

bool Blob::ShapeEquals(const BlobProto& proto) const {
  Shape own = shape_;
  if (has_legacy_shape(proto) && own.size() < 4) own.insert(own.begin(), 4 - own.size(), 1);
  return own == shape_of(proto);
}

void Blob::FromProto(const BlobProto& proto, bool reshape) {
  const Shape stored = shape_of(proto);
  require(reshape || ShapeEquals(proto), "the stored blob has shape {}; expected {}",
          to_string(stored), to_string(shape_));
  const int64_t expected = element_count(stored);
  const int64_t data_count = std::max(proto.data_size(), proto.double_data_size());
  const int64_t diff_count = std::max(proto.diff_size(), proto.double_diff_size());
  require(data_count == expected && (diff_count == expected || diff_count == 0),
          "the stored blob has {} values; its shape {} needs {}",
          data_count == expected ? diff_count : data_count, to_string(stored), expected);
  if (reshape) Reshape(stored);
  const auto load = [&](const Storage& storage, const auto& floats, const auto& doubles) {
    doubles.size() == expected ? store(type_, storage, doubles) : store(type_, storage, floats);
  };
  load(data_, proto.data(), proto.double_data());
  if (diff_count > 0) load(diff_, proto.diff(), proto.double_diff());
}

void Blob::ToProto(BlobProto* proto, bool write_diff) const {
  require(count_ <= INT32_MAX, "a Blob of {} values is too large for a BlobProto", count_);
  proto->Clear();
  proto->mutable_shape()->mutable_dim()->Add(shape_.begin(), shape_.end());
  const auto save = [&](const Storage& storage, auto* floats, auto* doubles) {
    with_element_type(type_, [&]<class T>(T) {
      const T* first = read<T>(storage, Device::cpu());
      type_ == DType::f32 ? floats->Add(first, first + count_)
                          : doubles->Add(first, first + count_);
    });
  };
  save(data_, proto->mutable_data(), proto->mutable_double_data());
  if (write_diff) save(diff_, proto->mutable_diff(), proto->mutable_double_diff());
}

}  // namespace caffeine
