#include "layers/filter.hpp"

#include <algorithm>

#include "ops/filter.hpp"

namespace caffeine {

void FilterLayer::infer_shapes(const Blobs& bottom, const Blobs& top) {
  selector_ = static_cast<int>(bottom.size()) - 1;
  require(std::ssize(top) == selector_,
          "it has {} tops for {} bottoms; expected one for each but the last, the selector",
          top.size(), bottom.size());
  const Blob& selector = *bottom.back();
  const int64_t items = selector.count();
  require(selector.num_axes() > 0 && selector.shape(0) == items,
          "{} has shape {}; expected one value for each item", bottom_name(selector_),
          to_string(selector.shape()));
  const int64_t selected = expected ? std::clamp<int64_t>(*expected, 1, items)
                                    : items - std::ranges::count(selector.data_values(), 0.0);
  for (int i = 0; i < selector_; ++i) {
    Shape shape = bottom[i]->shape();
    require(!shape.empty() && shape[0] == items, "{} has shape {}, but the selector has {} items",
            bottom_name(i), to_string(shape), items);
    shape[0] = selected;
    top[i]->Reshape(shape);
  }
}

std::shared_ptr<ops::Op> FilterLayer::make_op(const Blobs& /*bottom*/, const Blobs& top) const {
  const int64_t items = top[0]->shape(0);
  return std::make_shared<ops::FilterOp>(std::min(expected.value_or(items), items));
}

CAFFEINE_REGISTER_LAYER("Filter", FilterLayer);

}  // namespace caffeine
