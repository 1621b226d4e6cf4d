#pragma once

#include <cstdint>
#include <cstring>
#include <string>

#include "caffeine/blob.hpp"

// What a net keeps on its device so that a step never waits for the host.
namespace caffeine::ops {

struct Status {
  enum Code : int32_t { ok, bad_label, loss_not_finite };

  // The first failure stays, and blocks updates and running statistics, until the host clears it.
  Code code = ok;
  int32_t layer = 0;
  int64_t classes = 0;
  double value = 0;  // the label or the loss at fault
  double loss = 0;   // of the last pass
};

std::string describe(const Status& failed);

struct RandomState {
  uint64_t seed = 0;
  uint64_t passes = 0;  // the current one included
};

// A struct that kernels reach through a Blob, and the host by value. Both accesses wait for the
// GPU.
template <class T>
class OnDevice {
 public:
  explicit OnDevice(const T& value = {}) { set(value); }

  const Blob& blob() const { return blob_; }
  T get() const {
    T value;
    std::memcpy(static_cast<void*>(&value), blob_.cpu_data<uint8_t>(), sizeof value);
    return value;
  }
  void set(const T& value) { std::memcpy(blob_.mutable_cpu_data<uint8_t>(), &value, sizeof value); }

 private:
  Blob blob_{Shape{static_cast<int64_t>(sizeof(T))}, DType::u8};
};

}  // namespace caffeine::ops
