#include "data/image.hpp"

#include "data/fixtures.hpp"
#include "support/devices.hpp"

namespace caffeine::data {
namespace {

using test::fixture;
using Values = std::vector<int>;

Values decode(const std::string& encoded, Color color = Color::as_stored) {
  const ImageSize size = decode_image(encoded, color, nullptr);
  std::vector<uint8_t> planes(size.count());
  EXPECT_EQ(decode_image(encoded, color, planes.data()), size);
  return {planes.begin(), planes.end()};
}

TEST(Image, PngsGiveBlueGreenAndRedPlanes) {
  Values planes{0, 0, 255, 30, 0, 255, 0, 20, 255, 0, 0, 10};
  for (const char* name : {"rgb.png", "palette.png", "interlaced.png"}) {
    EXPECT_EQ(decode(fixture(name)), planes) << name;
  }
  EXPECT_EQ(decode(fixture("rgba.png"), Color::bgr), planes);
  planes.insert(planes.end(), {1, 2, 3, 4});
  EXPECT_EQ(decode(fixture("rgba.png")), planes);
}

TEST(Image, PngsConvertToAndFromGray) {
  EXPECT_EQ(decode(fixture("gray.png")), (Values{0, 50, 100, 200}));
  EXPECT_EQ(decode(fixture("gray.png"), Color::bgr),
            (Values{0, 50, 100, 200, 0, 50, 100, 200, 0, 50, 100, 200}));
  for (const char* name : {"rgb.png", "rgba.png", "palette.png"}) {
    EXPECT_EQ(decode(fixture(name), Color::gray), (Values{76, 149, 29, 18})) << name;
  }
}

TEST(Image, SixteenBitsAreDroppedOnlyOnRequest) {
  EXPECT_ERROR(decode(fixture("gray16.png")), "16 bits");
  EXPECT_EQ(decode(fixture("gray16.png"), Color::gray), (Values{0, 50, 100, 200}));
}

void expect_jpeg(const char* name, Color color, const Values& planes) {
  SCOPED_TRACE(name);
  const int channels = static_cast<int>(planes.size());
  ASSERT_EQ(decode_image(fixture(name), color, nullptr), (ImageSize{channels, 2, 3}));
  const Values values = decode(fixture(name), color);
  for (size_t i = 0; i < values.size(); ++i) EXPECT_NEAR(values[i], planes[i / 6], 1);
}

TEST(Image, JpegsOfEveryColorSpace) {
  for (const char* name : {"rgb.jpg", "cmyk.jpg"}) {
    expect_jpeg(name, Color::as_stored, {50, 100, 200});
    expect_jpeg(name, Color::gray, {124});
  }
  expect_jpeg("gray.jpg", Color::as_stored, {124});
  expect_jpeg("gray.jpg", Color::bgr, {124, 124, 124});
}

TEST(Image, RefusesEveryCutThatLosesPixels) {
  for (const char* name : {"rgb.png", "rgb.jpg"}) {
    const std::string whole = fixture(name);
    for (size_t size = 4; size < whole.size() - 2; ++size) {
      EXPECT_ERROR(decode(whole.substr(0, size)), "cannot decode") << name << " " << size;
    }
  }
  EXPECT_ERROR(decode("GIF89a"), "expected a PNG or a JPEG");
}

TEST(Image, RefusesAHugeSizeFromTheHeaderAlone) {
  std::string jpeg = fixture("rgb.jpg");
  jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, "\xF0\x01\xF0\x01");
  EXPECT_ERROR(decode_image(jpeg, Color::bgr, nullptr), "the size is 3x61441x61441");
}

}  // namespace
}  // namespace caffeine::data
