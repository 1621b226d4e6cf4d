#pragma once

#include <cstdint>
#include <memory>
#include <string>

struct gzFile_s;

namespace caffeine::io {

// A file, plain or gzipped, that is read once from its start.
class InputFile {
 public:
  explicit InputFile(const std::string& name);

  const std::string& name() const { return name_; }
  // Takes memory only as the bytes arrive, so a header may claim any number.
  std::string read(int64_t bytes);
  // Reaching the end also makes zlib compare its checksum.
  void require_end(int64_t announced_items);

 private:
  int read_up_to(char* to, int64_t bytes);

  std::string name_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
};

}  // namespace caffeine::io
