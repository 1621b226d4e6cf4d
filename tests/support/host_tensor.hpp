#pragma once

#include <vector>

#include "runtime/program.hpp"

namespace caffeine::test {

// The nearest number that the type holds.
double rounded(double value, DType type);

// Gives a tensor memory of its own, with a guard after it, and moves its values to and from the
// host as [pixel][channel]. A planar tensor must be dense, and is seen in its own order.
class HostTensor {
 public:
  HostTensor(const Program& program, const Tensor& tensor);

  // Also fills the rest of the memory with NaN; all of it if there are no values.
  void write(const std::vector<double>& values) const;
  std::vector<double> read() const;
  // How many bytes outside the tensor have changed since write().
  int64_t stray_bytes() const;

 private:
  size_t place(int64_t index) const;
  std::vector<unsigned char> download() const;

  Device device_;
  Tensor tensor_;
};

}  // namespace caffeine::test
