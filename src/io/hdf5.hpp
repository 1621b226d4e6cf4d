#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "caffeine/types.hpp"

// The little of the HDF5 library that Caffe's files need. Errors name the dataset, not the file.
namespace caffeine::io::hdf5 {

using Handle = std::shared_ptr<const int64_t>;  // closes the library's identifier

// An array of numbers, which are converted on reading. Rows are along the first axis.
class Dataset {
 public:
  Dataset(Handle handle, std::string path);

  const Shape& shape() const { return shape_; }
  bool holds_doubles() const { return holds_doubles_; }
  // Refuses a shape that the stored bytes cannot fill, so call it before making room for that.
  void require_stored() const;
  void read(DType type, void* to) const;
  void read_rows(int64_t first, int64_t count, DType type, void* to) const;
  void append_rows(int64_t count, DType type, const void* from);

 private:
  Handle handle_;
  std::string path_;
  Shape shape_;
  bool holds_doubles_ = false;
};

class File {
 public:
  enum class Mode { read, append };
  struct Member {
    std::string path;  // from the group
    bool is_group;
  };

  static bool has_signature(const std::string& file);
  File(const std::string& file, Mode mode);
  File();  // a new one in memory, for save()

  bool has(const std::string& path) const;
  std::vector<Member> members(const std::string& group) const;  // at any depth, sorted by name
  Dataset dataset(const std::string& path) const;
  std::string text(const std::string& path) const;
  std::optional<std::string> attribute(const std::string& path, const char* name) const;

  void add_group(const std::string& path);
  void add_dataset(const std::string& path, const Shape& shape, DType type, const void* values);
  // With no rows yet, and room to add them in batches of this shape.
  void add_growing_dataset(const std::string& path, const Shape& batch, DType type);
  void add_text(const std::string& path, const std::string& text);
  void add_attribute(const std::string& path, const char* name, const std::string& text);

  void flush();
  void save(const std::string& file);  // whole or not at all

 private:
  Handle handle_;
};

}  // namespace caffeine::io::hdf5
