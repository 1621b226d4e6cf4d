#pragma once

// nvcc cannot compile fmt: CUDA sources throw Error with a std::string.
#include <fmt/core.h>

#include <utility>

#include "caffeine/error.hpp"

namespace caffeine {

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

template <class... Args>
void require(bool holds, fmt::format_string<Args...> message, Args&&... args) {
  if (!holds) fail(message, std::forward<Args>(args)...);
}

// Runs `action`, putting `place` before the message of any Error that it throws.
template <class Action>
decltype(auto) at(const std::string& place, Action&& action) {
  try {
    return action();
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(place + ": " + error.what(), error.needed_bytes(), error.available_bytes());
  } catch (const Error& error) {
    throw Error(place + ": " + error.what());
  }
}

}  // namespace caffeine
