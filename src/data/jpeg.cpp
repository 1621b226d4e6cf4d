#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <vector>

// These need <cstdio> first, and this order.
#include <jpeglib.h>

#include <jerror.h>

#include "core/require.hpp"
#include "data/image.hpp"

namespace caffeine::data {
namespace {

// libjpeg does not convert inks. Files store them inverted: 255 is none.
void inks_to_pixels(uint8_t* row, const ImageSize& size) {
  uint8_t* pixel = row;
  for (const uint8_t* inks = row; inks < row + int64_t{4} * size.width; inks += 4) {
    const auto light = [&](int ink) { return (inks[ink] * inks[3] + 127) / 255; };
    const int red = light(0), green = light(1), blue = light(2);
    if (size.channels == 1) {
      *pixel++ = (299 * red + 587 * green + 114 * blue + 500) / 1000;
    } else {
      for (const int value : {blue, green, red}) *pixel++ = value;
    }
  }
}

// libjpeg's errors jump back to `failure`, so no local below the setjmp may have a destructor.
struct JpegErrors : jpeg_error_mgr {
  JpegErrors() : jpeg_error_mgr() {
    jpeg_std_error(this);
    error_exit = on_error;
    emit_message = on_message;
  }

  static void on_error(j_common_ptr jpeg) {
    auto* self = static_cast<JpegErrors*>(jpeg->err);
    self->format_message(jpeg, self->text.data());
    std::longjmp(self->failure, 1);
  }

  // After most warnings libjpeg goes on with made-up pixels.
  static void on_message(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    const bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                          code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !harmless) on_error(jpeg);
  }

  std::jmp_buf failure{};
  std::array<char, JMSG_LENGTH_MAX> text{};
};

class JpegDecoder {
 public:
  JpegDecoder() { jpeg_.err = &errors_; }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&jpeg_); }

  ImageSize decode(std::string_view encoded, Color color, uint8_t* planes) {
    if (setjmp(errors_.failure)) fail("cannot decode the JPEG: {}", errors_.text.data());
    jpeg_create_decompress(&jpeg_);
    jpeg_mem_src(&jpeg_, reinterpret_cast<const uint8_t*>(encoded.data()), encoded.size());
    jpeg_read_header(&jpeg_, TRUE);
    const bool gray =
        color == Color::gray || (color == Color::as_stored && jpeg_.num_components == 1);
    const ImageSize size = ImageSize::checked(gray ? 1 : 3, jpeg_.image_height, jpeg_.image_width);
    if (planes) read_pixels(size, planes);
    return size;
  }

 private:
  void read_pixels(const ImageSize& size, uint8_t* planes) {
    const bool inks = jpeg_.out_color_space == JCS_CMYK;
    if (!inks) jpeg_.out_color_space = size.channels == 1 ? JCS_GRAYSCALE : JCS_EXT_BGR;
    jpeg_start_decompress(&jpeg_);
    row_.resize(static_cast<size_t>(size.width) * jpeg_.output_components);
    uint8_t* row = row_.data();
    for (int y = 0; y < size.height; ++y) {
      jpeg_read_scanlines(&jpeg_, &row, 1);
      if (inks) inks_to_pixels(row, size);
      store_row(row, size, y, planes);
    }
  }

  jpeg_decompress_struct jpeg_{};
  JpegErrors errors_;
  std::vector<uint8_t> row_;
};

class JpegEncoder {
 public:
  JpegEncoder() { jpeg_.err = &errors_; }
  JpegEncoder(const JpegEncoder&) = delete;
  JpegEncoder& operator=(const JpegEncoder&) = delete;
  ~JpegEncoder() {
    jpeg_destroy_compress(&jpeg_);
    std::free(encoded_);
  }

  std::string encode(const uint8_t* pixels, const ImageSize& size) {
    if (setjmp(errors_.failure)) fail("cannot encode the JPEG: {}", errors_.text.data());
    jpeg_create_compress(&jpeg_);
    jpeg_mem_dest(&jpeg_, &encoded_, &bytes_);
    jpeg_.image_height = size.height;
    jpeg_.image_width = size.width;
    jpeg_.input_components = size.channels;
    jpeg_.in_color_space = size.channels == 1 ? JCS_GRAYSCALE : JCS_EXT_BGR;
    jpeg_set_defaults(&jpeg_);
    jpeg_set_quality(&jpeg_, 95, TRUE);
    jpeg_start_compress(&jpeg_, TRUE);
    for (int64_t y = 0; y < size.height; ++y) {
      auto* row = const_cast<uint8_t*>(pixels + y * size.width * size.channels);
      jpeg_write_scanlines(&jpeg_, &row, 1);
    }
    jpeg_finish_compress(&jpeg_);
    return {encoded_, encoded_ + bytes_};
  }

 private:
  jpeg_compress_struct jpeg_{};
  JpegErrors errors_;
  uint8_t* encoded_ = nullptr;
  unsigned long bytes_ = 0;
};

}  // namespace

ImageSize decode_jpeg(std::string_view encoded, Color color, uint8_t* planes) {
  return JpegDecoder().decode(encoded, color, planes);
}

std::string encode_jpeg(const uint8_t* pixels, const ImageSize& size) {
  return JpegEncoder().encode(pixels, size);
}

}  // namespace caffeine::data
