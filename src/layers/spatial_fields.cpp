#include "layers/spatial_fields.hpp"

#include "core/require.hpp"

namespace caffeine {

Shape SpatialField::sizes(size_t axes, std::optional<int64_t> fallback) const {
  const int64_t least = fallback == 0 ? 0 : 1;
  Shape result(list.begin(), list.end());
  if (height || width) {
    require(list.empty(), "give {0} or {1}_h and {1}_w, not both", name, pair);
    require(axes == 2, "{0}_h and {0}_w are for 2 spatial axes; there are {1}", pair, axes);
    require(least == 0 || (height && width), "give both {0}_h and {0}_w", pair);
    result = {height.value_or(0), width.value_or(0)};
  } else if (list.size() <= 1) {
    require(!list.empty() || fallback || axes == 0, "{} is missing", name);
    result = Shape(axes, list.empty() ? fallback.value_or(1) : list[0]);
  }
  require(result.size() == axes, "{} has {} values; expected 1, or {} (one for each spatial axis)",
          name, list.size(), axes);
  for (const int64_t size : result) {
    require(size >= least && size <= kLargest, "{} is {}; expected {} to {}", name, size, least,
            kLargest);
  }
  return result;
}

}  // namespace caffeine
