#include "data/image_list.hpp"

#include <unistd.h>

#include <charconv>
#include <climits>
#include <cmath>

#include "core/require.hpp"
#include "io/files.hpp"
#include "io/printable.hpp"
#include "io/text.hpp"

namespace caffeine::data {
namespace {

// NumPy and spreadsheets write 3 as 3.0 or 3.000e+00.
int parse_label(std::string_view word) {
  const char* end = word.data() + word.size();
  double value = NAN;
  const bool whole_word =
      std::from_chars(word.data() + word.starts_with('+'), end, value).ptr == end;
  if (whole_word && value == std::floor(value) && std::abs(value) <= INT_MAX) {
    return static_cast<int>(value);
  }
  fail("the label is \"{}\"; expected a whole number at the line's end", io::printable(word));
}

ListedImage parse_line(const io::Line& line) {
  const std::string_view text = line.text;
  const size_t gap = text.find_last_of(" \t");
  if (gap == std::string_view::npos) {
    fail("the line is \"{}\"; expected a path, a blank and a label", io::printable(text));
  }
  return {std::string(text.substr(0, text.find_last_not_of(" \t", gap) + 1)),
          parse_label(text.substr(gap + 1)), line.number};
}

}  // namespace

ImageList ImageList::read(const std::string& file, const std::string& root) {
  ImageList list{file, root};
  for (const io::Line& line : io::read_lines(file)) {
    list.images.push_back(at(io::place(file, line.number), [&] { return parse_line(line); }));
  }
  return list;
}

std::string ImageList::place(const ListedImage& image) const { return io::place(file, image.line); }

std::vector<std::string> ImageList::remove_unreadable() {
  std::vector<std::string> faults;
  std::erase_if(images, [&](const ListedImage& image) {
    if (access(path(image).c_str(), R_OK) == 0) return false;
    const std::string reason = std::generic_category().message(errno);
    faults.push_back(fmt::format("{}: {}: cannot read: {}", place(image), path(image), reason));
    return true;
  });
  return faults;
}

void ImageList::require_readable() {
  const std::vector<std::string> faults = remove_unreadable();
  if (faults.empty()) return;
  fail("{}{}", faults[0],
       faults.size() > 1 ? fmt::format(" (and {} more images)", faults.size() - 1) : "");
}

std::string read_image_file(const std::string& path) {
  return io::read_file(path, size_t{1} << 30);
}

}  // namespace caffeine::data
