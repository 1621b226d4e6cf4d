#pragma once

#include <string>

#include "io/files.hpp"

// The two databases were written by Caffe 1.0 and hold the same seven records. The PNGs are 2x2:
// red, green, blue and (10, 20, 30), or the grays 0, 50, 100 and 200. The JPEGs are 3 wide and 2
// high: all (200, 100, 50), or its gray, 124.
namespace caffeine::test {

inline std::string fixture_path(const std::string& name) {
  return CAFFEINE_SOURCE_DIR "/tests/data/fixtures/" + name;
}

inline std::string fixture(const std::string& name) {
  return io::read_file(fixture_path(name), 1 << 20);
}

}  // namespace caffeine::test
