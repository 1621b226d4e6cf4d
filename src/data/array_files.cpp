// IDX, CIFAR and npy files as records.
#include <algorithm>
#include <climits>
#include <cmath>
#include <deque>
#include <filesystem>

#include "core/require.hpp"
#include "data/convert.hpp"
#include "io/npy.hpp"

namespace caffeine::data {
namespace {

void set_size(Datum& datum, const ImageSize& size) {
  datum.set_channels(size.channels);
  datum.set_height(size.height);
  datum.set_width(size.width);
}

void require_one_label_each(const std::string& images, int64_t count, const std::string& labels,
                            int64_t label_count) {
  require(count == label_count, "{} has {} images but {} has {} labels", images, count, labels,
          label_count);
  require(count > 0, "{}: the file has 0 images", images);
}

// After the first axis: values, height x width, or channels x height x width.
ImageSize record_size(const std::string& file, Shape shape) {
  require(shape.size() >= 2 && shape.size() <= 4, "{}: the shape is {}; expected 2 to 4 axes", file,
          to_string(shape));
  if (shape.size() == 3) shape.insert(shape.begin() + 1, 1);
  shape.resize(4, 1);
  return at(file, [&] { return ImageSize::checked(shape[1], shape[2], shape[3]); });
}

class IdxArrays final : public Arrays {
 public:
  IdxArrays(const std::string& images, const std::string& labels)
      : images_(images), labels_(labels), shape_(read_shape(images_, 3, 4, "images")) {
    require_one_label_each(images, count(), labels, read_shape(labels_, 1, 1, "labels")[0]);
    size_ = record_size(images, shape_);
  }

  int64_t count() const override { return shape_[0]; }

  void next(Datum& datum) override {
    set_size(datum, size_);
    datum.set_data(images_.read(size_.count()));
    datum.set_label(static_cast<uint8_t>(labels_.read(1)[0]));
  }

  void require_end() override {
    images_.require_end(count());
    labels_.require_end(count());
  }

 private:
  static uint32_t read_number(io::InputFile& file) {
    uint32_t number = 0;
    for (const uint8_t byte : file.read(4)) number = number << 8 | byte;
    return number;
  }

  // Four bytes that name the element type and the number of axes, then big-endian sizes.
  static Shape read_shape(io::InputFile& file, uint32_t axes, uint32_t most_axes,
                          const char* contents) {
    constexpr uint32_t kUnsignedBytes = 0x0800;
    const uint32_t magic = read_number(file);
    require(magic >= kUnsignedBytes + axes && magic <= kUnsignedBytes + most_axes,
            "{}: the file starts with {:#010x}; expected {:#010x}, as in an IDX file of {}",
            file.name(), magic, kUnsignedBytes + axes, contents);
    Shape shape;
    while (shape.size() < magic - kUnsignedBytes) shape.push_back(read_number(file));
    return shape;
  }

  io::InputFile images_;
  io::InputFile labels_;
  Shape shape_;
  ImageSize size_;
};

// Each record is a label, or a coarse and a fine one, then the planes red, green and blue.
class CifarArrays final : public Arrays {
 public:
  explicit CifarArrays(const std::vector<std::string>& files) {
    for (const std::string& file : files) {
      std::error_code error;
      const auto bytes = static_cast<int64_t>(std::filesystem::file_size(file, error));
      if (error) io::fail_system(file, "read", error.value());
      if (label_bytes_ == 0) label_bytes_ = bytes % (kSize.count() + 1) == 0 ? 1 : 2;
      const int64_t record_bytes = kSize.count() + label_bytes_;
      require(bytes > 0 && bytes % record_bytes == 0,
              "{}: the file has {} bytes; expected records of 3073 (CIFAR-10) or 3074 (CIFAR-100), "
              "the same in every file",
              file, bytes);
      parts_.push_back({io::InputFile(file), bytes / record_bytes});
      count_ += parts_.back().left;
    }
  }

  int64_t count() const override { return count_; }

  void next(Datum& datum) override {
    Part& part = parts_.front();
    const int label = static_cast<uint8_t>(part.file.read(label_bytes_).back());
    const int classes = label_bytes_ == 1 ? 10 : 100;
    require(label < classes, "{}: a label is {}; expected 0 to {}, as in CIFAR-{}",
            part.file.name(), label, classes - 1, classes);
    set_size(datum, kSize);
    datum.set_label(label);
    datum.set_data(part.file.read(kSize.count()));
    if (--part.left == 0) parts_.pop_front();
  }

 private:
  static constexpr ImageSize kSize{3, 32, 32};
  struct Part {
    io::InputFile file;
    int64_t left;
  };

  std::deque<Part> parts_;
  int label_bytes_ = 0;
  int64_t count_ = 0;
};

class NpyArrays final : public Arrays {
 public:
  NpyArrays(const std::string& data, const std::string& labels, std::optional<bool> channels_last)
      : data_(data), labels_(labels), channels_last_(channels_last.value_or(false)) {
    Shape shape = data_.shape();
    require(channels_last || shape.size() != 4 || shape[3] > 4 || shape[1] <= 4,
            "{}: the shape is {}; pass --channels_last if its last axis is the channels, and "
            "--nochannels_last if its second is",
            data, to_string(shape));
    require(!channels_last_ || shape.size() == 4,
            "{}: the shape is {}; expected 4 axes with --channels_last", data, to_string(shape));
    if (channels_last_) std::rotate(shape.begin() + 1, shape.begin() + 3, shape.end());
    size_ = record_size(data, shape);
    const Shape& label_shape = labels_.shape();
    require(!label_shape.empty() && element_count(label_shape) == label_shape[0],
            "{}: the shape is {}; expected one label for each record", labels,
            to_string(label_shape));
    require_one_label_each(data, count(), labels, label_shape[0]);
  }

  int64_t count() const override { return data_.shape()[0]; }

  void next(Datum& datum) override {
    const double label = labels_.read(1)[0];
    require(label == std::floor(label) && std::abs(label) <= INT_MAX,
            "{}: label {} is {}; expected a whole number", labels_.name(), index_++, label);
    datum.set_label(static_cast<int>(label));
    set_size(datum, size_);
    const std::vector<double> values = data_.read(size_.count());
    const int64_t plane = size_.count() / size_.channels;
    for (int64_t i = 0; i < size_.count(); ++i) {
      const double value = values[channels_last_ ? i % plane * size_.channels + i / plane : i];
      data_.holds_bytes()
          ? datum.mutable_data()->push_back(static_cast<char>(static_cast<uint8_t>(value)))
          : datum.add_float_data(static_cast<float>(value));
    }
  }

  void require_end() override {
    data_.require_end();
    labels_.require_end();
  }

 private:
  io::NpyReader data_;
  io::NpyReader labels_;
  bool channels_last_;
  ImageSize size_;
  int64_t index_ = 0;
};

}  // namespace

std::unique_ptr<Arrays> open_idx(const std::string& images, const std::string& labels) {
  return std::make_unique<IdxArrays>(images, labels);
}

std::unique_ptr<Arrays> open_cifar(const std::vector<std::string>& files) {
  return std::make_unique<CifarArrays>(files);
}

std::unique_ptr<Arrays> open_npy(const std::string& data, const std::string& labels,
                                 std::optional<bool> channels_last) {
  return std::make_unique<NpyArrays>(data, labels, channels_last);
}

}  // namespace caffeine::data
