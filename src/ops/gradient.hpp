#pragma once

#include "ops/sink.hpp"

namespace caffeine::ops {

// Collects the gradient of one value from its consumers. Each adds what came before as it writes,
// and the last also does the producer's finishing: its ReLU and its per-channel sums.
class Gradient {
 public:
  // `finishing` has no addend; if it has a tensor, the total goes there.
  Gradient(Program& program, const Tensor& value, int contributions, Sink finishing = {});

  // For the next contribution, which the caller must write before asking again.
  Sink sink();
  // The next contribution exists already, perhaps with its sums; it is copied only if it has to be.
  void add(const Tensor& contribution, const Tensor& sums = {});
  // The only contribution, with the finishing done: its sums are one value a channel.
  void set_finished(const Tensor& contribution, const Tensor& sums);

  // "None" if nothing contributed.
  const Tensor& total() const { return total_; }
  // The sums of the total, as a vector, if the finishing asked for them; "none" if it has none.
  const Tensor& sums() const { return sums_; }
  // Whether the next contribution is the only one, and will be gated by the value itself.
  bool only_gated() const { return left_ == 1 && !total_ && finishing_.gate; }
  // For a sole contribution that is 0 wherever the gate is shut.
  void drop_gate() { finishing_.gate = {}; }

 private:
  Program* program_;
  Tensor value_;
  int left_;
  Sink finishing_;
  Tensor total_;
  Tensor sums_;
};

// For a kernel that can only write a plain tensor: a further pass does the rest, if there is any.
void write_plainly(Program& program, const Sink& sink,
                   const std::function<void(const Tensor&)>& write);

// As write_plainly, for a kernel that takes any sink but only in its own format.
void write_as(Program& program, Format format, const Sink& sink,
              const std::function<void(const Sink&)>& write);

// `tensor` in another format, or itself if it has that one.
Tensor converted(Program& program, const Tensor& tensor, Format format);

// The sum over all but the channels, as a wide vector.
Tensor channel_sums(Program& program, const Tensor& tensor);
// The sum of a dense planar tensor, as one wide value.
Tensor sum_of_all(Program& program, const Tensor& tensor);

}  // namespace caffeine::ops
