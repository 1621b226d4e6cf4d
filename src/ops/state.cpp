#include "ops/state.hpp"

#include <fmt/core.h>

namespace caffeine::ops {

std::string describe(const Status& status) {
  if (status.code == Status::loss_not_finite)
    return fmt::format("the loss is not finite ({})", status.value);
  return fmt::format("label {} is out of range; with {} classes, expected 0 to {}", status.value,
                     status.classes, status.classes - 1);
}

}  // namespace caffeine::ops
