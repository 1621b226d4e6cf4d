#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace caffeine::io {

// "file:line", less whichever is unknown (empty or 0).
std::string place(const std::string& file, int line);

// Drops a byte-order mark, and turns each CR that ends a line on its own into LF. Refuses UTF-16.
std::string plain_text(std::string_view text, const std::string& file);

struct Line {
  int number;  // from 1
  std::string text;
};

// The lines of a list that are not blank, less the blanks at both ends.
std::vector<Line> read_lines(const std::string& file);

}  // namespace caffeine::io
