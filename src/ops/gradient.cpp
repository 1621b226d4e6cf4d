#include "ops/gradient.hpp"

#include "ops/kernels/copy.hpp"

namespace caffeine::ops {

Gradient::Gradient(Program& program, const Tensor& value, int contributions, Sink finishing)
    : program_(&program), value_(value), left_(contributions), finishing_(std::move(finishing)) {
  if (finishing_.sums) sums_ = sums_row(finishing_.sums, 0, value.channels());
}

Sink Gradient::sink() {
  const bool last = --left_ == 0;
  Sink next = last ? finishing_ : Sink{};
  next.addend = total_;
  if (!next) next.tensor = program_->like(value_);
  total_ = next.tensor;
  return next;
}

void Gradient::add(const Tensor& contribution, const Tensor& sums) {
  if (sums && sums_ && left_ == 1 && !total_ && finishing_.only_sums()) {
    finishing_.sums = {};
    sums_ = sums;
  }
  // Readers may reshape a planar gradient, and load a channels-last one in whole packs.
  const bool usable = contribution.format() == value_.format() &&
                      (contribution.channels_last() ? contribution.offset % kChannelPack == 0 &&
                                                          contribution.lanes() % kChannelPack == 0
                                                    : contribution.dense());
  if (usable && !total_) {
    Copy finish{contribution, left_ == 1 ? finishing_ : Sink{}};
    if (!finish.to) finish.to.tensor = contribution;
    if (!finish.stores()) {
      --left_;
      total_ = contribution;
      if (finish.to.sums) program_->add(finish);
      return;
    }
  }
  program_->add(Copy{contribution, sink()});
}

void Gradient::set_finished(const Tensor& contribution, const Tensor& sums) {
  finishing_ = {finishing_.tensor};
  add(contribution);
  sums_ = sums;
}

void write_plainly(Program& program, const Sink& sink,
                   const std::function<void(const Tensor&)>& write) {
  if (sink.plain()) return write(sink.tensor);
  const Tensor plain = program.like(sink.tensor);
  write(plain);
  program.add(Copy{plain, sink});
}

void write_as(Program& program, Format format, const Sink& sink,
              const std::function<void(const Sink&)>& write) {
  if (sink.tensor.format() == format) return write(sink);
  const Tensor plain = program.temporary(sink.tensor.shape, format);
  write({plain});
  program.add(Copy{plain, sink});
}

Tensor converted(Program& program, const Tensor& tensor, Format format) {
  if (tensor.format() == format) return tensor;
  Tensor result = program.temporary(tensor.shape, format);
  program.derive(step_for(Copy{tensor, {result}}));
  return result;
}

Tensor channel_sums(Program& program, const Tensor& tensor) {
  const Tensor sums = make_sums(program, 1, tensor.channels());
  program.add(Copy{tensor, {.tensor = tensor, .sums = sums}});
  return sums_row(sums, 0, tensor.channels());
}

Tensor sum_of_all(Program& program, const Tensor& tensor) {
  return tensor.count() == 1 ? tensor : channel_sums(program, tensor.reshaped({tensor.count()}));
}

}  // namespace caffeine::ops
