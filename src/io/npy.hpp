#pragma once

#include <string>
#include <vector>

#include "caffeine/types.hpp"
#include "io/files.hpp"
#include "io/input_file.hpp"

// NumPy's format for one array.
namespace caffeine::io {

// Reads little-endian integers and floats in C order.
class NpyReader {
 public:
  explicit NpyReader(const std::string& file);

  const std::string& name() const { return file_.name(); }
  const Shape& shape() const { return shape_; }
  bool holds_bytes() const { return type_ == "u1"; }
  std::vector<double> read(int64_t count);  // the next values
  void require_end() { file_.require_end(shape_.empty() ? 1 : shape_[0]); }

 private:
  void parse_header(std::string header);

  InputFile file_;
  Shape shape_;
  std::string type_;  // "f4"
};

// Writes rows of floats or doubles. The file appears at finish() or not at all.
class NpyWriter {
 public:
  NpyWriter(const std::string& file, const Shape& shape, DType type);

  void append(std::string_view bytes) { file_.append(bytes); }
  void finish() { file_.finish(); }

 private:
  NewFile file_;
};

}  // namespace caffeine::io
