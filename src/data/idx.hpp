#pragma once

#include <cstdint>
#include <string>

namespace caffeine::data {

// Turns MNIST-style IDX files, plain or gzipped, into a new LMDB of Datums with keys 00000000,
// 00000001 and so on. Returns their number. The database appears whole or not at all, and an
// existing one is refused.
int64_t convert_idx(const std::string& images, const std::string& labels,
                    const std::string& database);

}  // namespace caffeine::data
