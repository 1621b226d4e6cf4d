#include <glog/logging.h>

#include "cli/commands.hpp"
#include "core/require.hpp"
#include "data/idx.hpp"

namespace caffeine::tools {

int convert_command(const Arguments& arguments) {
  require(arguments.size() == 3, "convert was given {} arguments; expected IMAGES LABELS DB",
          arguments.size());
  const int64_t records = data::convert_idx(arguments[0], arguments[1], arguments[2]);
  LOG(INFO) << "Wrote " << records << " records to " << arguments[2];
  return 0;
}

}  // namespace caffeine::tools
