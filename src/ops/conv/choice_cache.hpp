#pragma once

#include <optional>
#include <string>

#include "runtime/program.hpp"

namespace caffeine::ops {

// The winner of a timing.
struct Choice {
  std::string way;  // empty if there is none
  std::string option;
  double ms = 0;
};

// Choices are kept in a file for each kind of GPU and version of the code, in $CAFFEINE_CACHE, or
// else in the user's cache folder. If that cannot be written, they last for the process.
std::optional<Choice> recall_choice(const Target& target, const std::string& key);
void remember_choice(const Target& target, const std::string& key, const Choice& choice);

}  // namespace caffeine::ops
