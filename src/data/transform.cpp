#include "data/transform.hpp"

#include <algorithm>
#include <cmath>

#include "caffeine/blob.hpp"
#include "caffeine/io.hpp"
#include "core/random.hpp"
#include "core/require.hpp"

namespace caffeine::data {
namespace {

constexpr float kMaxAspectRatio = 100;
// Philox counters, so that each use of a position has its own numbers. The reader skips with 1.
constexpr uint64_t kCropDraw = 0, kShiftDraw = 2, kFirstBoxDraw = 3;

// From 0 to `most`.
int32_t up_to(int64_t most, uint32_t random) {
  return static_cast<int32_t>(random * (most + 1) >> 32);
}

// A window's mean is the middle of an image of any size.
Mean read_mean_file(const std::string& file, const ImageSize& size, bool for_windows) {
  BlobProto proto;
  ReadBinaryProto(file, proto);
  Blob image;
  at(file, [&] { image.FromProto(proto); });
  const int64_t height = image.num_axes() < 3 ? 0 : image.shape(-2);
  const int64_t width = image.num_axes() < 3 ? 0 : image.shape(-1);
  const bool fits = for_windows ? height >= size.height && width >= size.width
                                : height == size.height && width == size.width;
  require(
      fits && image.shape(-3) == size.channels && image.count() == image.shape(-3) * height * width,
      "{}: the mean has shape {}; expected {}, {}", file, to_string(image.shape()),
      for_windows ? "at least the crop's size" : "the records' size", size.text());
  Mean mean{{}, size.height, size.width};
  for (int64_t channel = 0; channel < size.channels; ++channel) {
    for (int64_t y = 0; y < size.height; ++y) {
      const float* row = image.cpu_data() + (width - size.width) / 2 +
                         (channel * height + (height - size.height) / 2 + y) * width;
      mean.values.insert(mean.values.end(), row, row + size.width);
    }
  }
  return mean;
}

Mean mean_of(const caffe::TransformationParameter& param, const ImageSize& size, bool for_windows) {
  const auto& values = param.mean_value();
  if (param.has_mean_file()) {
    require(values.empty(), "give mean_file or mean_value, not both");
    return read_mean_file(param.mean_file(), size, for_windows);
  }
  if (values.size() == 1) return {std::vector<float>(size.channels, values[0])};
  require(values.empty() || values.size() == size.channels,
          "found {} mean_value; expected one, or one for each of the records' {} channels",
          values.size(), size.channels);
  return {{values.begin(), values.end()}};
}

}  // namespace

Color color_of(const LayerParameter& layer) {
  const caffe::TransformationParameter& param = layer.transform_param();
  require(!param.force_color() || !param.force_gray(), "give force_color or force_gray, not both");
  if (param.force_gray()) return Color::gray;
  const bool color = param.force_color() || layer.data_param().force_encoded_color();
  return color ? Color::bgr : Color::as_stored;
}

Transform::Transform(const LayerParameter& layer, const ImageSize& first)
    : first_(first),
      crop_(layer.transform_param().crop_size()),
      random_crop_(layer.phase() == TRAIN),
      mirror_(layer.transform_param().mirror()),
      has_mean_file_(layer.transform_param().has_mean_file()),
      shift_(random_crop_ ? layer.transform_param().random_shift() : 0),
      resizes_(random_crop_ && layer.transform_param().random_resized_crop()),
      min_area_(layer.transform_param().min_area()),
      max_aspect_ratio_(layer.transform_param().max_aspect_ratio()),
      framing_(layer.type() == "WindowData" ? Framing::window
               : resizes_ || shift_ > 0     ? Framing::warp
                                            : Framing::crop) {
  const bool windows = framing_ == Framing::window;
  require(!resizes_ || !windows, "random_resized_crop does not apply to windows");
  require(!resizes_ || crop_ > 0, "random_resized_crop needs a crop_size");
  require(min_area_ > 0 && min_area_ <= 1, "min_area is {}; expected above 0, up to 1", min_area_);
  require(max_aspect_ratio_ >= 1 && max_aspect_ratio_ <= kMaxAspectRatio,
          "max_aspect_ratio is {}; expected 1 to {}", max_aspect_ratio_, kMaxAspectRatio);
  const ImageSize output = output_size();
  require(shift_ < std::min(output.height, output.width),
          "random_shift is {}; expected less than the height and width, {}x{}", shift_,
          output.height, output.width);
  mean_ = mean_of(layer.transform_param(), windows ? output : first, windows);
  require(std::ranges::all_of(mean_.values, [](float value) { return std::isfinite(value); }),
          "the mean has a value that is not finite");
  require_size(first);
}

ImageSize Transform::output_size() const {
  return crop_ == 0 ? first_ : ImageSize::checked(first_.channels, crop_, crop_);
}

void Transform::require_size(const ImageSize& size) const {
  if (framing_ == Framing::window) return;
  require(resizes_ || (crop_ <= size.height && crop_ <= size.width),
          "crop_size ({}) is larger than the record's height and width, {}x{}", crop_, size.height,
          size.width);
  if (size == first_) return;
  const bool may_differ = crop_ > 0 && !has_mean_file_;
  if (!may_differ || size.channels != first_.channels) {
    fail("the size is {}; expected {}, as in the first record", size.text(),
         may_differ ? fmt::format("{} channels", first_.channels) : first_.text());
  }
}

RawItem Transform::describe(const Sample& sample, uint64_t seed, uint64_t position) const {
  const ImageSize& size = sample.size();
  require_size(size);
  RawItem item{.height = size.height,
               .width = size.width,
               .label = sample.label(),
               .is_float = sample.is_float()};
  if (crop_ == 0 && !mirror_) return item;

  const auto bits = philox(seed, kCropDraw, position);
  const auto start = [&](int extent, uint32_t random) {
    const int64_t slack = crop_ == 0 ? 0 : std::max<int64_t>(extent - crop_, 0);
    return random_crop_ ? up_to(slack, random) : static_cast<int32_t>(slack / 2);
  };
  item.top = start(size.height, bits[0]);
  item.left = start(size.width, bits[1]);
  item.mirror = mirror_ && (bits[2] & 1);
  return item;
}

// Draws an area and an aspect ratio until the box fits. After ten misses it takes the largest
// allowed box in the middle.
Box Transform::random_box(int height, int width, uint64_t seed, uint64_t position) const {
  const auto pixels = [](double size) { return std::max<int64_t>(std::llround(size), 1); };
  for (uint64_t attempt = 0; attempt < 10; ++attempt) {
    const auto bits = philox(seed, kFirstBoxDraw + attempt, position);
    const double area =
        std::lerp(double{min_area_}, 1.0, double{unit_interval(bits[0])}) * height * width;
    const double ratio = std::pow(max_aspect_ratio_, 2.0 * unit_interval(bits[1]) - 1);
    const auto h = static_cast<int32_t>(pixels(std::sqrt(area / ratio)));
    const auto w = static_cast<int32_t>(pixels(std::sqrt(area * ratio)));
    if (h > height || w > width) continue;
    return {up_to(height - h, bits[2]), up_to(width - w, bits[3]), h, w};
  }
  const auto side = [&](int own, double other) {
    return static_cast<int32_t>(std::min<int64_t>(own, pixels(other * max_aspect_ratio_)));
  };
  const int32_t h = side(height, width), w = side(width, height);
  return {(height - h) / 2, (width - w) / 2, h, w};
}

Warp Transform::warp(const RawItem& item, const Warp& window, uint64_t seed,
                     uint64_t position) const {
  const auto side = static_cast<int32_t>(crop_);
  Warp warp{{0, 0, item.height, item.width}, {-item.top, -item.left, item.height, item.width}};
  if (resizes_) warp = {random_box(item.height, item.width, seed, position), {0, 0, side, side}};
  if (framing_ == Framing::window) warp = window;
  const auto bits = philox(seed, kShiftDraw, position);
  warp.to.top += up_to(2 * shift_, bits[0]) - static_cast<int32_t>(shift_);
  warp.to.left += up_to(2 * shift_, bits[1]) - static_cast<int32_t>(shift_);
  return warp;
}

}  // namespace caffeine::data
