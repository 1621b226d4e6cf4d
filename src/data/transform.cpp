#include "data/transform.hpp"

#include <algorithm>
#include <cmath>

#include "caffeine/blob.hpp"
#include "caffeine/io.hpp"
#include "core/random.hpp"
#include "core/require.hpp"

namespace caffeine::data {
namespace {

Mean read_mean_file(const std::string& file, const ImageSize& size) {
  BlobProto proto;
  ReadBinaryProto(file, proto);
  Blob image;
  at(file, [&] { image.FromProto(proto); });
  const Shape expected{size.channels, size.height, size.width};
  require(image.count() == size.count() && image.num_axes() >= 3 &&
              std::equal(expected.rbegin(), expected.rend(), image.shape().rbegin()),
          "{}: the mean has shape {}; expected the records' size, {}", file,
          to_string(image.shape()), size.text());
  return {{image.cpu_data(), image.cpu_data() + image.count()}, size.height, size.width};
}

Mean mean_of(const caffe::TransformationParameter& param, const ImageSize& size) {
  const auto& values = param.mean_value();
  if (param.has_mean_file()) {
    require(values.empty(), "give mean_file or mean_value, not both");
    return read_mean_file(param.mean_file(), size);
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
      mean_(mean_of(layer.transform_param(), first)) {
  require(std::ranges::all_of(mean_.values, [](float value) { return std::isfinite(value); }),
          "the mean has a value that is not finite");
  require_size(first);
}

ImageSize Transform::output_size() const {
  const int side = static_cast<int>(crop_);
  return side == 0 ? first_ : ImageSize{first_.channels, side, side};
}

void Transform::require_size(const ImageSize& size) const {
  require(crop_ <= size.height && crop_ <= size.width,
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

  const auto bits = philox(seed, 0, position);
  const auto start = [&](int extent, uint32_t random) {
    const int64_t slack = crop_ == 0 ? 0 : extent - crop_;
    return static_cast<int32_t>(random_crop_ ? random * (slack + 1) >> 32 : slack / 2);
  };
  item.top = start(size.height, bits[0]);
  item.left = start(size.width, bits[1]);
  item.mirror = mirror_ && (bits[2] & 1);
  return item;
}

}  // namespace caffeine::data
