#include "ops/conv/choice_cache.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <fstream>
#include <mutex>
#include <sstream>
#include <unordered_map>

#include "ops/conv/task.hpp"

#ifdef CAFFEINE_WITH_CUDA
#include "ops/cuda/libraries.hpp"
#endif

namespace caffeine::ops {
namespace {

namespace fs = std::filesystem;

// Raise this when an option of one of our own providers changes its meaning.
constexpr int kKernelsVersion = 1;

fs::path cache_folder() {
  if (const char* own = std::getenv("CAFFEINE_CACHE")) return own;
  if (const char* shared = std::getenv("XDG_CACHE_HOME")) return fs::path(shared) / "caffeine";
  const char* home = std::getenv("HOME");
  return home != nullptr ? fs::path(home) / ".cache" / "caffeine" : fs::path();
}

std::string file_name(Device device) {
  const GpuProperties& gpu = gpu_properties(device);
  std::string setting =
      fmt::format("{} {} {} {}", gpu.name, gpu.multiprocessors, version(), kKernelsVersion);
  for (const ConvProvider& provider : conv_providers(device)) setting += provider.name;
#ifdef CAFFEINE_WITH_CUDA
  setting += fmt::format(" {} {}", cudnnGetVersion(), cublasLtGetVersion());
#endif
  return fmt::format("kernels-{:016x}.tsv", std::hash<std::string>()(setting));
}

// Lines of key, way, option and milliseconds. Processes only append, and the last line wins.
struct Cache {
  fs::path file;
  std::unordered_map<std::string, Choice> choices;

  explicit Cache(Device device) {
    const fs::path folder = cache_folder();
    if (!folder.empty()) file = folder / file_name(device);
    std::ifstream in(file);
    for (std::string line; std::getline(in, line);) {
      std::istringstream fields(line);
      std::string key;
      Choice choice;
      for (std::string* text : {&key, &choice.way, &choice.option})
        std::getline(fields, *text, '\t');
      if (fields >> choice.ms) choices[key] = choice;
    }
  }
};

std::mutex cache_mutex;

Cache& cache_of(Device device) {
  static std::map<int, Cache> caches;
  return caches.try_emplace(device.index(), device).first->second;
}

std::string full_key(const Target& target, const std::string& key) {
  return fmt::format("{} {}", to_string(target.precision), key);
}

}  // namespace

std::optional<Choice> recall_choice(const Target& target, const std::string& key) {
  const std::lock_guard lock(cache_mutex);
  const auto& choices = cache_of(target.device).choices;
  const auto found = choices.find(full_key(target, key));
  return found == choices.end() ? std::nullopt : std::optional(found->second);
}

void remember_choice(const Target& target, const std::string& key, const Choice& choice) {
  const std::lock_guard lock(cache_mutex);
  Cache& cache = cache_of(target.device);
  cache.choices[full_key(target, key)] = choice;
  std::error_code ignored;
  fs::create_directories(cache.file.parent_path(), ignored);
  std::ofstream(cache.file, std::ios::app) << fmt::format(
      "{}\t{}\t{}\t{:.5f}\n", full_key(target, key), choice.way, choice.option, choice.ms);
}

}  // namespace caffeine::ops
