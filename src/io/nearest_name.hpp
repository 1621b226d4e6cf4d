#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace caffeine {

// The known name that `name` is most likely a misspelling of, or "" if none is near.
std::string nearest_name(std::string_view name, const std::vector<std::string>& known);

}  // namespace caffeine
