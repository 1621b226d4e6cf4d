#include <map>

#include "caffeine/layer.hpp"
#include "core/require.hpp"
#include "io/nearest_name.hpp"

namespace caffeine {
namespace {

std::map<std::string, LayerRegistry::Creator>& creators() {
  static std::map<std::string, LayerRegistry::Creator> all;
  return all;
}

}  // namespace

bool LayerRegistry::AddCreator(const std::string& type, Creator creator) {
  require(creators().emplace(type, std::move(creator)).second,
          "layer type \"{}\" is registered twice", type);
  return true;
}

std::unique_ptr<Layer> LayerRegistry::CreateLayer(const LayerParameter& param) {
  const auto found = creators().find(param.type());
  if (found != creators().end()) return found->second(param);
  const std::string nearest = nearest_name(param.type(), LayerTypeList());
  fail("unknown layer type \"{}\"{}", param.type(),
       nearest.empty() ? "" : fmt::format("; the nearest known one is \"{}\"", nearest));
}

std::vector<std::string> LayerRegistry::LayerTypeList() {
  std::vector<std::string> types;
  for (const auto& [type, creator] : creators()) types.push_back(type);
  return types;
}

}  // namespace caffeine
