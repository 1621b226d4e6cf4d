#include "io/text.hpp"

#include <algorithm>
#include <climits>

#include "core/require.hpp"
#include "io/files.hpp"

namespace caffeine::io {

std::string place(const std::string& file, int line) {
  if (line <= 0) return file.empty() ? "prototxt" : file;
  return file.empty() ? fmt::format("line {}", line) : fmt::format("{}:{}", file, line);
}

std::string plain_text(std::string_view text, const std::string& file) {
  require(text.find('\0') == std::string_view::npos,
          "{}: found NUL bytes, as in a binary or UTF-16 file; expected UTF-8 text",
          place(file, 0));
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::string plain(text);
  for (size_t i = 0; i < plain.size(); ++i) {
    if (plain[i] == '\r' && plain[i + 1] != '\n') plain[i] = '\n';
  }
  return plain;
}

std::vector<Line> read_lines(const std::string& file) {
  constexpr std::string_view kBlanks = " \t\r\f\v\x1a";
  const std::string text = plain_text(read_file(file, INT_MAX), file);
  std::vector<Line> lines;
  int number = 0;
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    ++number;
    line = line.substr(0, line.find_last_not_of(kBlanks) + 1);
    if (line.empty()) continue;
    lines.push_back({number, std::string(line.substr(line.find_first_not_of(kBlanks)))});
  }
  require(!lines.empty(), "{}: the file has only blank lines", file);
  return lines;
}

}  // namespace caffeine::io
