#include "data/image.hpp"

#include <cmath>
#include <vector>

#include "core/require.hpp"
#include "data/batch_layout.hpp"
#include "io/printable.hpp"

namespace caffeine::data {

ImageSize ImageSize::checked(int64_t channels, int64_t height, int64_t width) {
  constexpr int64_t kMaxValues = int64_t{1} << 28;
  const auto fits = [](int64_t size) { return size > 0 && size <= kMaxValues; };
  require(fits(channels) && fits(height) && fits(width) && fits(height * width) &&
              fits(channels * height * width),
          "the size is {}x{}x{}; expected 1 to {} values", channels, height, width, kMaxValues);
  return {static_cast<int>(channels), static_cast<int>(height), static_cast<int>(width)};
}

Encoding encoding_of(std::string_view encoded) {
  if (encoded.starts_with("\x89PNG")) return Encoding::png;
  if (encoded.starts_with("\xFF\xD8")) return Encoding::jpeg;
  fail("the encoded image starts \"{}\"; expected a PNG or a JPEG", io::printable(encoded, 8));
}

ImageSize decode_image(std::string_view encoded, Color color, uint8_t* planes) {
  return (encoding_of(encoded) == Encoding::png ? decode_png : decode_jpeg)(encoded, color, planes);
}

std::string encode_image(const uint8_t* planes, const ImageSize& size, Encoding encoding) {
  require(size.channels == 1 || size.channels == 3,
          "it has {} channels; only 1 or 3 can be encoded", size.channels);
  std::vector<uint8_t> pixels(size.count());
  const int64_t plane = size.count() / size.channels;
  for (int64_t channel = 0; channel < size.channels; ++channel) {
    for (int64_t i = 0; i < plane; ++i) pixels[i * size.channels + channel] = *planes++;
  }
  return (encoding == Encoding::png ? encode_png : encode_jpeg)(pixels.data(), size);
}

void resize_image(const uint8_t* from, const ImageSize& from_size, uint8_t* to,
                  const ImageSize& to_size) {
  std::vector<Taps> columns(to_size.width);
  for (int x = 0; x < to_size.width; ++x) columns[x] = Taps::at(x, from_size.width, to_size.width);
  for (int64_t channel = 0; channel < to_size.channels; ++channel) {
    const auto pixel = [&](int y, int x) {
      return static_cast<float>(from[(channel * from_size.height + y) * from_size.width + x]);
    };
    for (int y = 0; y < to_size.height; ++y) {
      const Taps row = Taps::at(y, from_size.height, to_size.height);
      for (const Taps& column : columns) *to++ = std::lrint(bilinear(row, column, pixel));
    }
  }
}

void store_row(const uint8_t* pixels, const ImageSize& size, int y, uint8_t* planes) {
  const auto [channels, height, width] = size;
  for (int64_t channel = 0; channel < channels; ++channel) {
    uint8_t* row = planes + (channel * height + y) * width;
    for (int64_t x = 0; x < width; ++x) row[x] = pixels[x * channels + channel];
  }
}

}  // namespace caffeine::data
