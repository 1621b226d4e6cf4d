#pragma once

#include <glog/logging.h>

#include <string>
#include <vector>

namespace caffeine::conformance {

// Collects a solver's messages about iterations and snapshots, without their timings.
class LogCheck : public google::LogSink {
 public:
  LogCheck() { google::AddLogSink(this); }
  LogCheck(const LogCheck&) = delete;
  LogCheck& operator=(const LogCheck&) = delete;
  ~LogCheck() override { google::RemoveLogSink(this); }

  // Throws unless they are the file's lines, with numbers within the tolerance.
  void compare_with(const std::string& file) const;

  void send(google::LogSeverity, const char*, const char*, int, const google::LogMessageTime&,
            const char* message, size_t length) override;

 private:
  std::vector<std::string> messages_;
};

}  // namespace caffeine::conformance
