#include "io/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>

#include "core/allocator.hpp"
#include "core/random.hpp"
#include "core/require.hpp"

namespace caffeine::io {
namespace {

namespace fs = std::filesystem;

class Descriptor {
 public:
  Descriptor(const std::string& path, int flags)
      : number_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (is_open()) close(number_);
  }

  bool is_open() const { return number_ >= 0; }
  int number() const { return number_; }

 private:
  int number_;
};

}  // namespace

void fail_system(const std::string& path, const char* action, int error) {
  fail("{}: cannot {}: {}", path, action, std::generic_category().message(error));
}

std::string read_file(const std::string& file, size_t limit) {
  const Descriptor input(file, O_RDONLY);
  struct stat status {};
  if (!input.is_open() || fstat(input.number(), &status) != 0) fail_system(file, "read", errno);
  const auto require_within_limit = [&](size_t size) {
    if (size > limit) fail("{}: the file is over the limit of {}", file, describe_bytes(limit));
  };
  require_within_limit(status.st_size);

  std::string contents;
  contents.reserve(status.st_size);
  std::array<char, 1 << 16> block;
  while (const ssize_t got = read(input.number(), block.data(), block.size())) {
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) fail_system(file, "read", errno);
    require_within_limit(contents.size() + got);  // a pipe has no size beforehand
    contents.append(block.data(), got);
  }
  require(!contents.empty(), "{}: the file is empty", file);
  return contents;
}

std::string temporary_beside(const std::string& path) {
  return fs::path(path).replace_filename(fmt::format(".caffeine-{:016x}.tmp", system_seed()));
}

void publish(const std::string& temporary, const std::string& path) {
  if (rename(temporary.c_str(), path.c_str()) != 0) fail_system(path, "write", errno);
  // Some file systems cannot sync a folder. The contents are safe either way.
  const Descriptor folder(fs::path(path).replace_filename("."), O_RDONLY);
  if (folder.is_open()) fsync(folder.number());
}

NewFile::NewFile(const std::string& file) : file_(file), temporary_(temporary_beside(file)) {
  struct stat older {};
  const bool replaces = stat(file.c_str(), &older) == 0;
  require(!replaces || S_ISREG(older.st_mode), "{}: cannot write: it is not a regular file", file);
  descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail_system(file, "write", errno);
  if (replaces) fchmod(descriptor_, older.st_mode & ACCESSPERMS);
}

NewFile::~NewFile() {
  close(descriptor_);
  unlink(temporary_.c_str());
}

void NewFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_system(file_, "write", errno);
    if (written > 0) bytes.remove_prefix(written);
  }
}

void NewFile::finish() {
  if (fsync(descriptor_) != 0) fail_system(file_, "write", errno);
  publish(temporary_, file_);
}

void write_file(const std::string& file, std::string_view contents) {
  NewFile output(file);
  output.append(contents);
  output.finish();
}

void extend_file(const std::string& file, int64_t bytes) {
  const Descriptor output(file, O_RDWR);
  if (!output.is_open()) fail_system(file, "write", errno);
  const int error = posix_fallocate(output.number(), lseek(output.number(), 0, SEEK_END), bytes);
  if (error != 0) fail_system(file, "write", error);
}

}  // namespace caffeine::io
