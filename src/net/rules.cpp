#include <algorithm>

#include "core/require.hpp"
#include "net/model.hpp"

namespace caffeine {

bool is_included(const LayerParameter& layer, const caffe::NetState& state) {
  require(layer.include().empty() || layer.exclude().empty(),
          "give include or exclude rules, not both");
  const auto in_stage = [&](const std::string& stage) {
    return std::count(state.stage().begin(), state.stage().end(), stage) > 0;
  };
  const auto holds = [&](const caffe::NetStateRule& rule) {
    return (!rule.has_phase() || rule.phase() == state.phase()) &&
           (!rule.has_min_level() || state.level() >= rule.min_level()) &&
           (!rule.has_max_level() || state.level() <= rule.max_level()) &&
           std::all_of(rule.stage().begin(), rule.stage().end(), in_stage) &&
           std::none_of(rule.not_stage().begin(), rule.not_stage().end(), in_stage);
  };
  if (layer.include().empty())
    return std::none_of(layer.exclude().begin(), layer.exclude().end(), holds);
  return std::any_of(layer.include().begin(), layer.include().end(), holds);
}

}  // namespace caffeine
