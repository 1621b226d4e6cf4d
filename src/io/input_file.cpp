#include "io/input_file.hpp"

#include <zlib.h>

#include <algorithm>
#include <cerrno>

#include "core/require.hpp"
#include "io/files.hpp"

namespace caffeine::io {

InputFile::InputFile(const std::string& name)
    : name_(name), file_(gzopen(name.c_str(), "rbe"), gzclose) {
  if (!file_) fail_system(name, "read", errno);
}

std::string InputFile::read(int64_t bytes) {
  std::string contents;
  while (std::ssize(contents) < bytes) {
    const int64_t had = std::ssize(contents), more = std::min<int64_t>(bytes - had, 1 << 20);
    contents.resize(had + more);
    require(read_up_to(&contents[had], more) == more, "{}: the file is truncated", name_);
  }
  return contents;
}

void InputFile::require_end(int64_t announced_items) {
  char extra = 0;
  require(read_up_to(&extra, 1) == 0, "{}: the file goes on after the {} items that it announces",
          name_, announced_items);
}

int InputFile::read_up_to(char* to, int64_t bytes) {
  const int got = gzread(file_.get(), to, static_cast<unsigned>(bytes));
  int status = Z_OK;
  const char* message = gzerror(file_.get(), &status);  // starts with the file's name
  require(status != Z_BUF_ERROR, "{}: the file is truncated", name_);
  if (status != Z_OK) throw Error(message);
  return got;
}

}  // namespace caffeine::io
