#pragma once

#include <cstdint>

#include "caffeine/proto.hpp"
#include "data/batch_reader.hpp"
#include "data/image.hpp"
#include "data/sample.hpp"

namespace caffeine::data {

Color color_of(const LayerParameter& layer);

// A layer's transform_param, checked against its first record.
class Transform {
 public:
  Transform(const LayerParameter& layer, const ImageSize& first);

  ImageSize output_size() const;
  Framing framing() const { return framing_; }
  const Mean& mean() const { return mean_; }

  // Chooses the crop and the mirror of the record that is read as number `position`; the offset is
  // left to the caller. Throws if the record's size does not suit the layer.
  RawItem describe(const Sample& sample, uint64_t seed, uint64_t position) const;
  // Unless the framing is a crop, where that record goes. `window` serves WindowData alone.
  Warp warp(const RawItem& item, const Warp& window, uint64_t seed, uint64_t position) const;

 private:
  void require_size(const ImageSize& size) const;
  Box random_box(int height, int width, uint64_t seed, uint64_t position) const;

  ImageSize first_;
  int64_t crop_;
  bool random_crop_;
  bool mirror_;
  bool has_mean_file_;
  int64_t shift_;
  bool resizes_;
  float min_area_;
  float max_aspect_ratio_;
  Framing framing_;
  Mean mean_;
};

}  // namespace caffeine::data
