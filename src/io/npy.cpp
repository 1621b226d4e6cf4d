#include "io/npy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <map>

#include "core/portable.hpp"
#include "core/require.hpp"
#include "io/printable.hpp"

namespace caffeine::io {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr uint32_t kMaxHeaderBytes = 1 << 16;

template <class T>
std::vector<double> read_as(InputFile& file, int64_t count) {
  const std::string bytes = file.read(count * int64_t{sizeof(T)});
  std::vector<T> values(count);
  std::ranges::copy(bytes, reinterpret_cast<char*>(values.data()));
  return {values.begin(), values.end()};
}

const std::map<std::string, std::vector<double> (*)(InputFile&, int64_t)> kReaders{
    {"b1", read_as<uint8_t>},  {"u1", read_as<uint8_t>},  {"u2", read_as<uint16_t>},
    {"u4", read_as<uint32_t>}, {"u8", read_as<uint64_t>}, {"i1", read_as<int8_t>},
    {"i2", read_as<int16_t>},  {"i4", read_as<int32_t>},  {"i8", read_as<int64_t>},
    {"f4", read_as<float>},    {"f8", read_as<double>}};

// In a Python dictionary without blanks, the text from `before` to the next of `ends`.
std::string_view entry(std::string_view header, std::string_view before, const char* ends) {
  const size_t found = header.find(before);
  require(found != std::string_view::npos, "the header is \"{}\"; expected {} in it",
          printable(header), before);
  header.remove_prefix(found + before.size());
  return header.substr(0, header.find_first_of(ends));
}

}  // namespace

NpyReader::NpyReader(const std::string& file) : file_(file) {
  const std::string start = file_.read(kMagic.size() + 2);
  const char version = start[kMagic.size()];
  require(start.starts_with(kMagic) && version >= 1 && version <= 3,
          "{}: the file starts \"{}\"; expected an .npy file", file, printable(start));
  const std::string length = file_.read(version == 1 ? 2 : 4);
  uint32_t bytes = 0;
  std::memcpy(&bytes, length.data(), length.size());
  require(bytes <= kMaxHeaderBytes, "{}: the header has {} bytes; expected at most {}", file, bytes,
          kMaxHeaderBytes);
  const std::string header = file_.read(bytes);
  at(file, [&] { parse_header(header); });
}

void NpyReader::parse_header(std::string header) {
  std::erase(header, ' ');
  const std::string_view type = entry(header, "'descr':'", "'");
  if (type.starts_with('<') || type.starts_with('|')) type_ = type.substr(1);
  require(kReaders.contains(type_),
          "the type is \"{}\"; expected little-endian integers, float32 or float64",
          printable(type));
  const std::string_view sizes = entry(header, "'shape':(", ")");
  for (const char *next = sizes.begin(), *end = sizes.end(); next != end;) {
    const auto [after, error] = std::from_chars(next, end, shape_.emplace_back());
    require(error == std::errc() && shape_.size() <= 32,
            "the shape is ({}); expected up to 32 sizes", printable(sizes));
    // Python 2 wrote an L after each.
    next = std::find_if(after, end, [](char letter) { return letter != ',' && letter != 'L'; });
  }
  element_count(shape_);  // refuses one beyond the limit
  require(entry(header, "'fortran_order':", ",}") == "False" || shape_.size() < 2,
          "the array is in Fortran order; save numpy.ascontiguousarray() of it");
}

std::vector<double> NpyReader::read(int64_t count) { return kReaders.at(type_)(file_, count); }

NpyWriter::NpyWriter(const std::string& file, const Shape& shape, DType type) : file_(file) {
  constexpr int64_t kStartBytes = 10, kAlignment = 64;
  std::string header = fmt::format("{{'descr': '<f{}', 'fortran_order': False, 'shape': ({},), }}",
                                   size_of(type), fmt::join(shape, ", "));
  header.resize(round_up(kStartBytes + std::ssize(header) + 1, kAlignment) - kStartBytes, ' ');
  header.back() = '\n';
  const std::string start{1, 0, static_cast<char>(header.size()),
                          static_cast<char>(header.size() >> 8)};
  file_.append(std::string(kMagic) + start + header);
}

}  // namespace caffeine::io
