#include "ops/kernels/cell.hpp"

#include "ops/activations.hpp"
#include "ops/kernels/backend.hpp"

namespace caffeine::ops {
namespace {

enum Gate { input_gate, forget_gate, output_gate, candidate, gate_count };

template <class R>
CAFFEINE_HD R value_or(const R* values, int64_t index, R missing) {
  return values != nullptr ? values[index] : missing;
}

// Where the gates of a cell's units lie.
struct Units {
  int width;
  bool lstm;

  explicit Units(const Cell& cell) : width(static_cast<int>(cell.h.channels())), lstm(cell.c) {}
  CAFFEINE_HD int64_t column(int gate, int unit) const { return int64_t{gate} * width + unit; }
  CAFFEINE_HD int64_t at(int row, int gate, int unit) const {
    return int64_t{row} * width * (lstm ? gate_count : 1) + column(gate, unit);
  }
};

template <class F>
void run(F form, Backend on, const Cell& k) {
  using R = typename F::R;
  const Units units(k);
  const R* input = k.input.data<R>();
  const R* bias = k.bias.data<R>();
  const R* fixed = k.fixed.data<R>();
  const R* recurrent = k.recurrent.data<R>();
  const R* cont = k.cont.data<R>();
  const R* c_before = k.c_before.data<R>();
  R* gates = k.gates.mutable_data<R>();
  R* c = k.c.mutable_data<R>();
  R* h = k.h.mutable_data<R>();
  sweep(form, on, k.h, [=] CAFFEINE_KERNEL(int unit, Pixels rows) {
    for (const int row : rows) {
      const int64_t own = int64_t{row} * units.width + unit;
      const R carry = value_or<R>(cont, row, 0);
      // A new sequence ignores the old state even if that is not finite.
      const auto total = [&](int gate) {
        const int64_t at = units.at(row, gate, unit);
        return input[at] + value_or<R>(bias, units.column(gate, unit), 0) +
               value_or<R>(fixed, at, 0) + (carry == 0 ? 0 : carry * value_or<R>(recurrent, at, 0));
      };
      if (!units.lstm) {
        h[own] = std::tanh(total(0));
        continue;
      }
      const R open[gate_count] = {Sigmoid{}.value(total(input_gate)),
                                  Sigmoid{}.value(total(forget_gate)),
                                  Sigmoid{}.value(total(output_gate)), std::tanh(total(candidate))};
      const R memory = open[input_gate] * open[candidate] +
                       (carry == 0 ? 0 : carry * open[forget_gate] * c_before[own]);
      c[own] = memory;
      h[own] = open[output_gate] * std::tanh(memory);
      if (gates == nullptr) continue;
      for (int gate = 0; gate < gate_count; ++gate) gates[units.at(row, gate, unit)] = open[gate];
    }
  });
}

template <class F>
void run(F form, Backend on, const CellBackward& k) {
  using R = typename F::R;
  const Units units(k.cell);
  const R* cont = k.cell.cont.data<R>();
  const R* c_before = k.cell.c_before.data<R>();
  const R* gates = k.cell.gates.data<R>();
  const R* c = k.cell.c.data<R>();
  const R* h = k.cell.h.data<R>();
  const R* dh = k.dh.data<R>();
  const R* dh_later = k.dh_later.data<R>();
  const R* dc = k.dc.data<R>();
  R* d_input = k.d_input.mutable_data<R>();
  R* d_recurrent = k.d_recurrent.mutable_data<R>();
  R* dc_before = k.dc_before.mutable_data<R>();
  sweep(form, on, k.cell.h, [=] CAFFEINE_KERNEL(int unit, Pixels rows) {
    for (const int row : rows) {
      const int64_t own = int64_t{row} * units.width + unit;
      const R carry = value_or<R>(cont, row, 0);
      const auto put = [&](int gate, R gradient) {
        d_input[units.at(row, gate, unit)] = gradient;
        if (d_recurrent != nullptr) d_recurrent[units.at(row, gate, unit)] = carry * gradient;
      };
      const R d_output = value_or<R>(dh, own, 0) + value_or<R>(dh_later, own, 0);
      if (!units.lstm) {
        put(0, d_output * Tanh{}.derivative(h[own]));
        continue;
      }
      R open[gate_count];
      for (int gate = 0; gate < gate_count; ++gate) open[gate] = gates[units.at(row, gate, unit)];
      const R squashed = std::tanh(c[own]);
      const R d_memory =
          value_or<R>(dc, own, 0) + d_output * open[output_gate] * Tanh{}.derivative(squashed);
      const R kept = carry == 0 ? 0 : carry * c_before[own];
      put(input_gate, d_memory * open[candidate] * Sigmoid{}.derivative(open[input_gate]));
      put(forget_gate, d_memory * kept * Sigmoid{}.derivative(open[forget_gate]));
      put(output_gate, d_output * squashed * Sigmoid{}.derivative(open[output_gate]));
      put(candidate, d_memory * open[input_gate] * Tanh{}.derivative(open[candidate]));
      dc_before[own] = d_memory * carry * open[forget_gate];
    }
  });
}

}  // namespace

CAFFEINE_LAUNCH(Cell, with_planar_form, h)
CAFFEINE_LAUNCH(CellBackward, with_planar_form, d_input)

}  // namespace caffeine::ops
