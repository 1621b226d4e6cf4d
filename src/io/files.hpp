#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace caffeine::io {

// Refuses an empty file and one of more than `limit` bytes.
std::string read_file(const std::string& file, size_t limit);

// A file that appears whole at finish(), or not at all.
class NewFile {
 public:
  explicit NewFile(const std::string& file);
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;
  ~NewFile();

  int descriptor() const { return descriptor_; }
  void append(std::string_view bytes);
  void finish();

 private:
  std::string file_;
  std::string temporary_;
  int descriptor_ = -1;
};

void write_file(const std::string& file, std::string_view contents);  // whole or not at all
// Adds that many zeros, with their space on the disk.
void extend_file(const std::string& file, int64_t bytes);

// An unused name in the same folder, starting with a dot so that patterns such as * pass it over.
std::string temporary_beside(const std::string& path);
// Gives a finished file or folder its name, durably.
void publish(const std::string& temporary, const std::string& path);

// "PATH: cannot ACTION: the system's reason"
[[noreturn]] void fail_system(const std::string& path, const char* action, int error);

}  // namespace caffeine::io
