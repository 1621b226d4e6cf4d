#include "cli/databases.hpp"

#include <gflags/gflags.h>
#include <glog/logging.h>

#include "core/require.hpp"

DEFINE_string(backend, "lmdb", "convert, extract: lmdb (default) or leveldb");

namespace caffeine::tools {

caffe::DataParameter::DB backend_from_flags() {
  require(FLAGS_backend == "lmdb" || FLAGS_backend == "leveldb",
          "the backend is \"{}\"; expected lmdb or leveldb", FLAGS_backend);
  return FLAGS_backend == "lmdb" ? caffe::DataParameter::LMDB : caffe::DataParameter::LEVELDB;
}

void RecordProgress::operator()(int64_t done, int64_t total) {
  const Clock::time_point now = Clock::now();
  if (now - logged_ < std::chrono::seconds(3)) return;
  logged_ = now;
  const auto left =
      std::chrono::duration_cast<std::chrono::seconds>((now - started_) / done * (total - done));
  LOG(INFO) << fmt::format("Processed {} of {} records, {}:{:02} left", done, total,
                           left.count() / 60, left.count() % 60);
}

}  // namespace caffeine::tools
