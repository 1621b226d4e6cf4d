#pragma once

#include <chrono>

#include "caffeine/proto.hpp"

// What the commands that read or write many records share.
namespace caffeine::tools {

caffe::DataParameter::DB backend_from_flags();

// Logs how far the work is, every few seconds.
class RecordProgress {
 public:
  void operator()(int64_t done, int64_t total);

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point started_ = Clock::now();
  Clock::time_point logged_ = started_;
};

}  // namespace caffeine::tools
