#include "data/sample.hpp"

#include <google/protobuf/io/coded_stream.h>

#include <climits>
#include <cstring>
#include <vector>

#include "core/require.hpp"

namespace caffeine::data {
namespace {

constexpr uint32_t number_tag(int field) { return field << 3; }
constexpr uint32_t bytes_tag(int field) { return field << 3 | 2; }

}  // namespace

// The generated parser would copy the pixels. This one declines all but a plain Datum of bytes.
bool Sample::parse_in_place(std::string_view record) {
  const int length = static_cast<int>(record.size());
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(record.data()),
                                               length);
  while (input.CurrentPosition() < length) {
    const uint32_t tag = input.ReadTag();
    uint64_t value = 0;
    if (!input.ReadVarint64(&value)) return false;
    const int number = static_cast<int>(value);
    switch (tag) {
      case number_tag(Datum::kChannelsFieldNumber): size_.channels = number; break;
      case number_tag(Datum::kHeightFieldNumber): size_.height = number; break;
      case number_tag(Datum::kWidthFieldNumber): size_.width = number; break;
      case number_tag(Datum::kLabelFieldNumber): label_ = number; break;
      case number_tag(Datum::kEncodedFieldNumber): encoded_ = value != 0; break;
      case bytes_tag(Datum::kDataFieldNumber):
        payload_ = record.substr(input.CurrentPosition(), value);
        if (payload_.size() != value) return false;
        input.Skip(number);
        break;
      default: return false;
    }
  }
  return true;
}

void Sample::parse_fully(std::string_view record) {
  if (!datum_) datum_ = std::make_unique<Datum>();
  require(datum_->ParseFromArray(record.data(), static_cast<int>(record.size())),
          "the record is not a Datum");
  size_ = {datum_->channels(), datum_->height(), datum_->width()};
  label_ = datum_->label();
  encoded_ = datum_->encoded();
  const auto& floats = datum_->float_data();
  is_float_ = !encoded_ && datum_->data().empty() && !floats.empty();
  payload_ = is_float_ ? std::string_view(reinterpret_cast<const char*>(floats.data()),
                                          floats.size() * sizeof(float))
                       : datum_->data();
}

void Sample::parse(std::string_view record, Color color) {
  require(record.size() <= INT_MAX, "the record has {} bytes; a Datum is under 2 GiB",
          record.size());
  size_ = {};
  label_ = 0;
  encoded_ = is_float_ = false;
  payload_ = {};
  if (!parse_in_place(record)) parse_fully(record);
  require(!payload_.empty(), "the record has no pixels; expected a Datum with data or float_data");
  if (encoded_) return set_image(payload_, color, label_);
  stored_size_ = size_ = ImageSize::checked(size_.channels, size_.height, size_.width);
  if (std::ssize(payload_) != pixel_bytes()) {
    fail("the record has {} values; its size {} needs {}",
         payload_.size() / (is_float_ ? sizeof(float) : 1), size_.text(), size_.count());
  }
}

void Sample::set_image(std::string_view encoded, Color color, int label) {
  stored_size_ = size_ = decode_image(encoded, color, nullptr);
  label_ = label;
  encoded_ = true;
  is_float_ = false;
  color_ = color;
  payload_ = encoded;
}

void Sample::resize(int64_t height, int64_t width) {
  require(!is_float_, "the record holds floats; only bytes can be resized");
  size_ = ImageSize::checked(size_.channels, height, width);
}

void Sample::write_pixels(uint8_t* to) const {
  std::vector<uint8_t> stored(size_ == stored_size_ ? 0 : stored_size_.count());
  uint8_t* planes = stored.empty() ? to : stored.data();
  if (encoded_) {
    decode_image(payload_, color_, planes);
  } else {
    std::memcpy(planes, payload_.data(), payload_.size());
  }
  if (planes != to) resize_image(planes, stored_size_, to, size_);
}

}  // namespace caffeine::data
