#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "caffeine/proto.hpp"
#include "data/image.hpp"

namespace caffeine::data {

// A serialised Datum or an image file, understood without copying or decoding its pixels.
class Sample {
 public:
  // `record` must outlive the use of this object.
  void parse(std::string_view record, Color color);
  void set_image(std::string_view encoded, Color color, int label);  // likewise
  // From now on, the size is this one and write_pixels() scales to it. Not for floats.
  void resize(int64_t height, int64_t width);

  const ImageSize& size() const { return size_; }
  int label() const { return label_; }
  bool is_encoded() const { return encoded_; }
  bool is_float() const { return is_float_; }
  int64_t pixel_bytes() const { return size_.count() * (is_float_ ? 4 : 1); }
  void write_pixels(uint8_t* to) const;

 private:
  bool parse_in_place(std::string_view record);
  void parse_fully(std::string_view record);

  ImageSize size_;
  ImageSize stored_size_;
  int label_ = 0;
  bool encoded_ = false;
  bool is_float_ = false;
  Color color_ = Color::as_stored;
  std::string_view payload_;
  std::unique_ptr<Datum> datum_;  // holds the payload after parse_fully()
};

}  // namespace caffeine::data
