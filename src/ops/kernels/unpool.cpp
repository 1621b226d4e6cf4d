#include "ops/kernels/backend.hpp"
#include "ops/kernels/channel_maps.hpp"
#include "ops/kernels/choice.hpp"
#include "ops/kernels/pool.hpp"
#include "ops/kernels/pool_grid.hpp"

namespace caffeine::ops {
namespace {

template <class F>
struct Outputs {
  View<typename F::Type, F::lanes> dy;
  Choices<F::lanes> choices;

  explicit Outputs(const Unpool& k) : dy(F::in(k.dy)), choices(k.choices, k.choices.data()) {}
  CAFFEINE_HD auto fetch(int pixel, int c) const {
    Chosen<typename F::Type, F::lanes> chosen{dy.pack(pixel, c)};
    copy_pack<decltype(chosen.cells)>(&chosen.cells, choices.at(pixel, c));
    return chosen;
  }
};

// Stands in for a SinkView where the result is the gradient of a batch normalisation's output.
template <class F>
struct ThroughNormalization {
  using Map = GradientMap<F>;
  using Sums = std::array<typename F::Values, 2>;

  Map map;
  SinkView<typename F::Type, F::lanes, false> sink;

  CAFFEINE_HD auto start(int c, bool leads) const { return map.start(c, leads); }
  CAFFEINE_HD auto fetch(int pixel, int c) const { return map.x.pack(pixel, c); }
  CAFFEINE_HD void put(int pixel, int c, const typename F::Values& dy,
                       const Pack<typename F::Type, F::lanes>& x,
                       const typename Map::Coefficients& channel, Sums& sums) const {
    sink.put(pixel, c, Map::apply(channel, dy, widen(x)), {}, {}, sums);
  }
};

template <class F, class Sink>
void unpool_any(F form, Backend on, const Unpool& k, Sink dx) {
  const Grid grid(k.rows, k.cols);
  const Outputs<F> outputs(k);
  sweep(form, on, k.dx, [=] CAFFEINE_KERNEL(int c, Pixels pixels) {
    typename Sink::Sums sums{};
    const auto channel = dx.start(c, pixels.leads);
    for (const int pixel : pixels) {
      const auto fetched = dx.fetch(pixel, c);
      auto sum = F::Values::all(0);
      grid.for_outputs<0>(
          pixel, [&](int output) { return outputs.fetch(output, c); },
          [&](const Place& /*out*/, int cell, const auto& chosen) { chosen.add_to(sum, cell); });
      dx.put(pixel, c, sum, fetched, channel, sums);
    }
    return sums;
  });
}

// One axis of a block of 2 x 2 inputs. Blocks start where windows do, so the windows over one, and
// the cell that each input is in them, are the same for all.
template <int kKernel, int kStride>
struct BlockAxis {
  static constexpr int kLead = (kKernel - 1) / kStride;
  static constexpr int kWindows = kLead + 2 / kStride;

  Window window;

  int blocks() const { return (window.extent + window.pad % kStride + 1) / 2; }
  CAFFEINE_HD int input(int block, int i) const { return 2 * block + i - window.pad % kStride; }
  CAFFEINE_HD int output(int block, int j) const {
    return block * (2 / kStride) + window.pad / kStride - kLead + j;
  }
  // Of input i in window j; -1 if it is not in it.
  CAFFEINE_HD static constexpr int cell(int i, int j) {
    const int place = i + (kLead - j) * kStride;
    return place < kKernel ? std::max(place, -1) : -1;
  }
};

// The usual windows: a thread takes a block, and so loads each output once for up to four inputs.
template <int kKernel, int kStride, class F, class Sink>
void unpool_blocks(F /*form*/, Backend on, const Unpool& k, Sink dx) {
  using Axis = BlockAxis<kKernel, kStride>;
  const Axis rows{k.rows};
  const Axis cols{k.cols};
  const Divisor area(int64_t{rows.blocks()} * cols.blocks());
  const Divisor width(cols.blocks());
  const Outputs<F> outputs(k);
  Extent extent = Extent::of(k.dx.tensor);
  extent.pixels = static_cast<int>(k.dy.items()) * area.value();
  const auto totals = Totals<typename F::R, 2>::of(k.dx.sums);
  sweep<F::lanes>(on, extent, totals, [=] CAFFEINE_KERNEL(int c, Pixels blocks) {
    typename Sink::Sums sums{};
    const auto channel = dx.start(c, blocks.leads);
    for (const int index : blocks) {
      const Place block = Grid::place(index, area, width);
      const auto within = [](int at, int size) { return std::clamp(at, 0, size - 1); };
      typename F::Values gradients[4] = {};
      CAFFEINE_UNROLL(16)
      for (int window = 0; window < Axis::kWindows * Axis::kWindows; ++window) {
        const int down = window / Axis::kWindows;
        const int across = window % Axis::kWindows;
        const int h = within(rows.output(block.h, down), rows.window.outputs);
        const int w = within(cols.output(block.w, across), cols.window.outputs);
        auto chosen =
            outputs.fetch((block.item * rows.window.outputs + h) * cols.window.outputs + w, c);
        chosen.discard_if(h != rows.output(block.h, down) || w != cols.output(block.w, across));
        CAFFEINE_UNROLL(4)
        for (int i = 0; i < 4; ++i) {
          const int row = Axis::cell(i / 2, down);
          const int col = Axis::cell(i % 2, across);
          if (row >= 0 && col >= 0) chosen.add_to(gradients[i], row * kKernel + col);
        }
      }
      CAFFEINE_UNROLL(2)
      for (int row = 0; row < 2; ++row) {
        const int h = rows.input(block.h, row);
        const int w = cols.input(block.w, 0);
        if (h < 0 || h >= rows.window.extent) continue;
        const int start = (block.item * rows.window.extent + h) * cols.window.extent;
        const auto left = dx.fetch(start + std::max(w, 0), c);
        const auto right = dx.fetch(start + std::min(w + 1, cols.window.extent - 1), c);
        if (w >= 0) dx.put(start + w, c, gradients[2 * row], left, channel, sums);
        if (w + 1 < cols.window.extent)
          dx.put(start + w + 1, c, gradients[2 * row + 1], right, channel, sums);
      }
    }
    return sums;
  });
}

template <class F, class Sink>
void unpool(F form, Backend on, const Unpool& k, const Sink& dx) {
  if constexpr (F::lanes > 1) {
    const auto is = [&](int kernel, int stride) {
      return k.rows.kernel == kernel && k.cols.kernel == kernel &&
             k.rows.stride.value() == stride && k.cols.stride.value() == stride;
    };
    if (is(2, 2)) return unpool_blocks<2, 2>(form, on, k, dx);
    if (is(3, 2)) return unpool_blocks<3, 2>(form, on, k, dx);
    if (is(3, 1)) return unpool_blocks<3, 1>(form, on, k, dx);
  }
  unpool_any(form, on, k, dx);
}

template <class F>
void run(F form, Backend on, const Unpool& k) {
  if (!k.dx.only_sums()) return unpool(form, on, k, SinkView(form, k.dx));
  const SinkView<typename F::Type, F::lanes, false> sink(form, k.dx);
  k.through ? unpool(form, on, k, ThroughNormalization<F>{GradientMap<F>(*k.through), sink})
            : unpool(form, on, k, sink);
}

}  // namespace

CAFFEINE_LAUNCH(Unpool, with_form, dy)

}  // namespace caffeine::ops
