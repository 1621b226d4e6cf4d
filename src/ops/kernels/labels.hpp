#pragma once

#include <cmath>
#include <optional>

#include "ops/kernels/backend.hpp"
#include "ops/state.hpp"

namespace caffeine::ops {

// Data that a kernel uses as indices. One that is out of range goes to the status word, if given.
template <class R>
struct Labels {
  View<R, 1> targets;
  bool ignores;
  int ignored;
  int classes;
  int layer;
  Status* status;

  Labels(const Tensor& labels, int64_t range, const Tensor& status = {}, int layer = 0,
         std::optional<int> ignore_label = {})
      : targets(Form<R, 1>::in(labels)),
        ignores(ignore_label.has_value()),
        ignored(ignore_label.value_or(0)),
        classes(checked_index(range, labels)),
        layer(layer),
        status(status.mutable_data<Status>()) {}

  CAFFEINE_HD bool is_ignored(R label) const { return ignores && std::trunc(label) == ignored; }
  // -1 for a pixel that does not count.
  CAFFEINE_HD int class_of(int pixel) const {
    const R label = targets.base[pixel];
    if (is_ignored(label)) return -1;
    if (label > -1 && label < classes) return static_cast<int>(label);
    // Threads that race here each leave a true report.
    if (status != nullptr && status->code == Status::ok) {
      status->layer = layer;
      status->classes = classes;
      status->value = label;
      status->code = Status::bad_label;
    }
    return -1;
  }
};

}  // namespace caffeine::ops
