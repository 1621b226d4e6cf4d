#include "ops/kernels/rearrange.hpp"

#include <utility>

#include "ops/kernels/backend.hpp"

namespace caffeine::ops {
namespace {

// Where in `from` each element of the result is.
struct Source {
  struct Axis {
    Divisor size;  // in the result
    Divisor source_size;
    int shift = 0;
    bool wraps = false;
    int64_t stride = 0;

    // Moves an offset to a place on this axis. A negative offset is outside, and stays so.
    CAFFEINE_HD int64_t advance(int64_t offset, int place) const {
      const int at = wraps ? source_size.divide(place).remainder : place + shift;
      return offset < 0 || at < 0 || at >= source_size.value() ? -1 : offset + at * stride;
    }
  };

  AnyView from;
  std::array<Axis, kMaxAxes> axes;
  int rank;
  int repeats = 1;
  int64_t repeat_stride = 0;

  explicit Source(const Rearrange& k) : from(k.from), rank(static_cast<int>(k.from.shape.size())) {
    std::array<int64_t, kMaxAxes> strides{from.item_stride, from.channel_stride};
    int64_t stride = from.position_stride;
    for (int i = rank - 1; i >= 2; --i)
      strides[i] = std::exchange(stride, stride * k.from.shape[i]);
    for (int i = 0; i < rank; ++i) {
      const int source = k.order.empty() ? i : k.order[i];
      const int size = checked_index(k.to.tensor.shape[i], k.to.tensor);
      const int source_size = checked_index(k.from.shape[source], k.from);
      axes[i] = {Divisor(size), Divisor(source_size),
                 k.shifts.empty() ? 0 : static_cast<int>(k.shifts[i]), i == k.repeated_axis,
                 strides[source]};
      if (i != k.repeated_axis || source_size <= size) continue;
      repeats = source_size / size;
      repeat_stride = size * strides[source];
    }
  }

  CAFFEINE_HD int64_t offset_of(int pixel) const {
    int64_t offset = 0;
    for (int i = rank - 1; i >= 2; --i) {
      const Divisor::Result digits = axes[i].size.divide(pixel);
      offset = axes[i].advance(offset, digits.remainder);
      pixel = digits.quotient;
    }
    return axes[0].advance(offset, pixel);
  }
};

template <class F>
void run(F form, Backend on, const Rearrange& k) {
  const Source source(k);
  const SinkView sink(form, k.to);
  sweep(form, on, k.to, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    const Source::Axis& channels = source.axes[1];
    int64_t lanes[F::lanes];
    for (int i = 0; i < F::lanes; ++i)
      lanes[i] = c + i < channels.size.value() ? channels.advance(0, c + i) : -1;
    return sink.fill(c, pixels, [&](int pixel) {
      auto sum = F::Values::all(0);
      int64_t start = source.offset_of(pixel);
      for (int r = 0; r < source.repeats && start >= 0; ++r, start += source.repeat_stride) {
        sum = sum + gather<typename F::R, F::lanes>(source.from.base, source.from.type, [&](int i) {
                return lanes[i] < 0 ? -1 : start + lanes[i];
              });
      }
      return sum;
    });
  });
}

}  // namespace

CAFFEINE_LAUNCH(Rearrange, with_form, to.tensor)

}  // namespace caffeine::ops
