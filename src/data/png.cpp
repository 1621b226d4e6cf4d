#include <png.h>

#include <csetjmp>
#include <cstring>
#include <new>
#include <vector>

#include "core/require.hpp"
#include "data/image.hpp"

namespace caffeine::data {
namespace {

// libpng's simplified interface would apply gamma, changing the stored values.
class PngDecoder {
 public:
  explicit PngDecoder(std::string_view encoded) : unread_(encoded) {
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, on_warning);
    info_ = png_create_info_struct(png_);
    if (!info_) {
      png_destroy_read_struct(&png_, nullptr, nullptr);
      throw std::bad_alloc();
    }
    png_set_read_fn(png_, this, on_read);
  }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  // libpng's errors jump back here, so no local below this call may have a destructor.
  ImageSize decode(Color color, uint8_t* planes) {
    if (setjmp(png_jmpbuf(png_))) fail("cannot decode the PNG: {}", error_);
    png_read_info(png_, info_);
    const int channels = convert_to(color);
    const ImageSize size = ImageSize::checked(channels, png_get_image_height(png_, info_),
                                              png_get_image_width(png_, info_));
    if (planes) read_pixels(size, planes);
    return size;
  }

 private:
  int convert_to(Color color) {
    const int type = png_get_color_type(png_, info_);
    const bool has_color = type & PNG_COLOR_MASK_COLOR;
    const bool has_alpha =
        (type & PNG_COLOR_MASK_ALPHA) || (has_color && png_get_valid(png_, info_, PNG_INFO_tRNS));
    int channels = color == Color::gray ? 1 : 3;
    if (color == Color::as_stored) {
      require(png_get_bit_depth(png_, info_) <= 8,
              "the PNG has 16 bits a value; force_color or force_gray would keep the high 8");
      channels = has_alpha ? 4 : has_color ? 3 : 1;
    }
    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_bgr(png_);
    if (channels < 4) png_set_strip_alpha(png_);
    if (channels > 1 && !has_color) png_set_gray_to_rgb(png_);
    if (channels == 1 && has_color) png_set_rgb_to_gray(png_, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
    return channels;
  }

  void read_pixels(const ImageSize& size, uint8_t* planes) {
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    const size_t row_bytes = png_get_rowbytes(png_, info_);
    pixels_.resize(row_bytes * size.height);
    for (int pass = 1; pass <= passes; ++pass) {
      for (int y = 0; y < size.height; ++y) {
        uint8_t* row = &pixels_[y * row_bytes];
        png_read_row(png_, row, nullptr);
        if (pass == passes) store_row(row, size, y, planes);
      }
    }
    png_read_end(png_, nullptr);
  }

  static void on_read(png_structp png, png_bytep to, size_t bytes) {
    std::string_view& unread = static_cast<PngDecoder*>(png_get_io_ptr(png))->unread_;
    if (bytes > unread.size()) png_error(png, "it is truncated");
    std::memcpy(to, unread.data(), bytes);
    unread.remove_prefix(bytes);
  }
  static void on_error(png_structp png, png_const_charp message) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->error_ = message;
    png_longjmp(png, 1);
  }
  static void on_warning(png_structp, png_const_charp) {}

  std::string_view unread_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  std::vector<uint8_t> pixels_;
  std::string error_;
};

}  // namespace

ImageSize decode_png(std::string_view encoded, Color color, uint8_t* planes) {
  return PngDecoder(encoded).decode(color, planes);
}

std::string encode_png(const uint8_t* pixels, const ImageSize& size) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(size.width),
                  .height = static_cast<png_uint_32>(size.height),
                  .format = size.channels == 1 ? png_uint_32{PNG_FORMAT_GRAY} : PNG_FORMAT_BGR,
                  .flags = PNG_IMAGE_FLAG_FAST};
  png_alloc_size_t bytes = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string encoded(bytes, '\0');
  if (png_image_write_to_memory(&image, encoded.data(), &bytes, 0, pixels, 0, nullptr) == 0) {
    fail("cannot encode the PNG: {}", image.message);
  }
  encoded.resize(bytes);
  return encoded;
}

}  // namespace caffeine::data
