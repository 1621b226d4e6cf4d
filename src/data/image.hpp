#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "caffeine/types.hpp"

namespace caffeine::data {

struct ImageSize {
  // Refuses an empty image and one of more than 2^28 values.
  static ImageSize checked(int64_t channels, int64_t height, int64_t width);

  int64_t count() const { return int64_t{channels} * height * width; }
  std::string text() const { return to_string(Shape{channels, height, width}); }
  friend bool operator==(const ImageSize&, const ImageSize&) = default;

  int channels = 0;
  int height = 0;
  int width = 0;
};

// As stored, an image has one channel (gray), three (BGR) or, with transparency, four (BGRA).
enum class Color { as_stored, bgr, gray };

// Decodes a PNG or JPEG into `planes`, as channels x height x width. With null `planes` it reads
// only the header.
ImageSize decode_image(std::string_view encoded, Color color, uint8_t* planes);
ImageSize decode_png(std::string_view encoded, Color color, uint8_t* planes);
ImageSize decode_jpeg(std::string_view encoded, Color color, uint8_t* planes);

enum class Encoding { png, jpeg };
Encoding encoding_of(std::string_view encoded);  // refuses any other
// From one channel or three (BGR). A JPEG has quality 95.
std::string encode_image(const uint8_t* planes, const ImageSize& size, Encoding encoding);
// These take interleaved pixels.
std::string encode_png(const uint8_t* pixels, const ImageSize& size);
std::string encode_jpeg(const uint8_t* pixels, const ImageSize& size);

// Bilinear, without smoothing, as OpenCV's default is. Both sizes have the same channels.
void resize_image(const uint8_t* from, const ImageSize& from_size, uint8_t* to,
                  const ImageSize& to_size);

// Deals the interleaved pixels of row `y` out to the planes.
void store_row(const uint8_t* pixels, const ImageSize& size, int y, uint8_t* planes);

}  // namespace caffeine::data
