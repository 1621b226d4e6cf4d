#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace caffeine::io {

// The start of some bytes from a file, fit for a one-line message.
inline std::string printable(std::string_view bytes, size_t limit = 80) {
  std::string text;
  for (const unsigned char byte : bytes.substr(0, limit)) {
    text += byte >= ' ' && byte <= '~' ? std::string(1, static_cast<char>(byte))
                                       : fmt::format("\\x{:02x}", byte);
  }
  return bytes.size() > limit ? text + "..." : text;
}

}  // namespace caffeine::io
