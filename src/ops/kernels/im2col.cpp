#include "ops/kernels/im2col.hpp"

#include "ops/kernels/backend.hpp"

namespace caffeine::ops {
namespace {

// The spatial axes, last first.
struct Axes {
  struct Axis {
    Divisor input, output, kernel, stride;
    int pad, dilation;
  };

  std::array<Axis, Patches::kMostAxes> axes;
  int count;
  int taps = 1;

  explicit Axes(const Patches& k) : count(static_cast<int>(k.kernel.size())) {
    for (int i = 0; i < count; ++i) {
      const int from = count - 1 - i;
      axes[i] = {Divisor(k.image.shape[2 + from]), Divisor(k.matrix.shape[2 + from]),
                 Divisor(k.kernel[from]),          Divisor(k.stride[from]),
                 static_cast<int>(k.pad[from]),    static_cast<int>(k.dilation[from])};
      taps *= axes[i].kernel.value();
    }
  }

  // The input position that a tap of an output reads, or -1 in the padding.
  CAFFEINE_HD int input_of(int output, int tap) const {
    int input = 0;
    int step = 1;
    for (int i = 0; i < count; ++i) {
      const Axis& axis = axes[i];
      const int at = take(output, axis.output) * axis.stride.value() - axis.pad +
                     take(tap, axis.kernel) * axis.dilation;
      if (at < 0 || at >= axis.input.value()) return -1;
      input += at * step;
      step *= axis.input.value();
    }
    return input;
  }

  // The output position whose tap reads an input, or -1 if there is none.
  CAFFEINE_HD int output_of(int input, int tap) const {
    int output = 0;
    int step = 1;
    for (int i = 0; i < count; ++i) {
      const Axis& axis = axes[i];
      int at = take(input, axis.input) + axis.pad - take(tap, axis.kernel) * axis.dilation;
      if (at < 0 || take(at, axis.stride) != 0 || at >= axis.output.value()) return -1;
      output += at * step;
      step *= axis.output.value();
    }
    return output;
  }

  // Removes and returns the lowest digit of a mixed-radix number.
  CAFFEINE_HD static int take(int& number, const Divisor& radix) {
    const auto [rest, digit] = radix.divide(number);
    number = rest;
    return digit;
  }
};

template <class F>
void run(F form, Backend on, const Im2col& k) {
  const Axes axes(k);
  const auto image = F::in(k.image);
  const auto matrix = F::out(k.matrix);
  sweep(form, on, k.matrix, [=] CAFFEINE_KERNEL(int row, Pixels outputs) {
    const auto* plane = image.at(0, row / axes.taps);
    auto* line = matrix.at(0, row);
    const int tap = row % axes.taps;
    for (const int output : outputs) {
      const int input = axes.input_of(output, tap);
      line[output] = input < 0 ? 0 : plane[input];
    }
  });
}

template <class F>
void run(F form, Backend on, const Col2im& k) {
  const Axes axes(k);
  const auto image = F::out(k.image);
  const auto matrix = F::in(k.matrix);
  sweep(form, on, k.image, [=] CAFFEINE_KERNEL(int c, Pixels inputs) {
    for (const int input : inputs) {
      typename F::R sum = 0;
      for (int tap = 0; tap < axes.taps; ++tap) {
        const int output = axes.output_of(input, tap);
        if (output >= 0) sum += *matrix.at(output, c * axes.taps + tap);
      }
      *image.at(input, c) = sum;
    }
  });
}

}  // namespace

CAFFEINE_LAUNCH(Im2col, with_planar_form, image)
CAFFEINE_LAUNCH(Col2im, with_planar_form, image)

}  // namespace caffeine::ops
