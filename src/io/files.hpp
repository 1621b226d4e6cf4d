#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace caffeine::io {

// Refuses an empty file and one of more than `limit` bytes.
std::string read_file(const std::string& file, size_t limit);

// `write` gets a file descriptor and returns 0 or an errno. The file appears whole or not at all.
void write_atomically(const std::string& file, const std::function<int(int)>& write);
void write_file(const std::string& file, std::string_view contents);  // likewise
// Returns 0 or an errno.
int write_all(int descriptor, std::string_view bytes);

// An unused name in the same folder, starting with a dot so that patterns such as * pass it over.
std::string temporary_beside(const std::string& path);
// Gives a finished file or folder its name, durably.
void publish(const std::string& temporary, const std::string& path);

// "PATH: cannot ACTION: the system's reason"
[[noreturn]] void fail_system(const std::string& path, const char* action, int error);

}  // namespace caffeine::io
