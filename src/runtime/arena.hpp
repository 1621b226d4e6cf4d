#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "runtime/program.hpp"

namespace caffeine {

struct ArenaLayout {
  std::vector<std::pair<Buffer*, size_t>> offsets;
  size_t bytes = 0;
};

// Places a program's temporaries so that two share memory only if one is dead before the other is
// first used. The reference plan shares only scratch.
ArenaLayout lay_out_arena(const Program& program);

// The memory behind the temporaries of programs that never run at the same time.
class Arena {
 public:
  explicit Arena(Device device) : device_(device) {}
  // Growing loses the contents.
  char* reserve(size_t bytes);

 private:
  Device device_;
  std::shared_ptr<void> memory_;
  size_t bytes_ = 0;
};

}  // namespace caffeine
