#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>

namespace caffeine {

// What the library throws. The message is one line, written for the user.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class OutOfMemory : public Error {
 public:
  OutOfMemory(const std::string& message, size_t needed, size_t available)
      : Error(message), needed_(needed), available_(available) {}
  size_t needed_bytes() const { return needed_; }
  size_t available_bytes() const { return available_; }

 private:
  size_t needed_;
  size_t available_;
};

}  // namespace caffeine
