#pragma once

#include "ops/kernels/declare.hpp"

// One step of a recurrent net. Each tensor is a dense planar matrix with a row for each sequence.
// With `c` it is an LSTM's, whose rows of gates are i, f, o, g; without, h is the gates' tanh.
namespace caffeine::ops {

// The gates are input + bias + fixed + cont * recurrent, of which only the input is required.
struct Cell {
  static constexpr const char* name = "recurrent cell";
  Tensor input;
  Tensor bias;  // one row
  Tensor fixed;
  Tensor recurrent;
  Tensor cont;  // one value a row; 0 starts a new sequence
  Tensor c_before;
  Tensor gates;  // an LSTM's, after their activations; optional, and may be the input
  Tensor c;
  Tensor h;
  Access access() const { return {{input, bias, fixed, recurrent, cont, c_before}, {gates, c, h}}; }
};
CAFFEINE_DECLARE_KERNEL(Cell);

struct CellBackward {
  static constexpr const char* name = "recurrent cell gradient";
  Cell cell;
  // Each is optional, and the first two are added.
  Tensor dh;
  Tensor dh_later;
  Tensor dc;
  Tensor d_input;
  Tensor d_recurrent;  // optional
  Tensor dc_before;    // may be dc
  Access access() const {
    return {{cell.cont, cell.c_before, cell.gates, cell.c, cell.h, dh, dh_later, dc},
            {d_input, d_recurrent, dc_before}};
  }
};
CAFFEINE_DECLARE_KERNEL(CellBackward);

}  // namespace caffeine::ops
