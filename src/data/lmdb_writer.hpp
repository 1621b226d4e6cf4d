#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace caffeine::data {

// Writes a new LMDB, which appears under its name at finish() or not at all.
class LmdbWriter {
 public:
  explicit LmdbWriter(const std::string& database);  // refuses one that exists
  ~LmdbWriter();

  void put(std::string_view key, std::string_view value);  // refuses a repeated key
  void finish();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace caffeine::data
