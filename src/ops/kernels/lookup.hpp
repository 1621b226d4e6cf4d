#pragma once

#include "ops/kernels/declare.hpp"

// Rows of a dense planar table, chosen by indices. The table's rows are its items.
namespace caffeine::ops {

// rows[i] = table[indices[i]] + bias
struct TakeRows {
  static constexpr const char* name = "take rows";
  Tensor table;
  Tensor indices;
  Tensor bias;  // optional
  Tensor rows;
  Tensor status;  // takes an index that is out of range
  int layer;
  Access access() const { return {{table, indices, bias}, {rows, status}}; }
};
CAFFEINE_DECLARE_KERNEL(TakeRows);

// table[indices[i]] += rows[i], in the order of i.
struct AddRows {
  static constexpr const char* name = "add rows";
  Tensor rows;
  Tensor indices;
  Tensor table;
  Access access() const { return {{rows, indices}, {table}}; }
};
CAFFEINE_DECLARE_KERNEL(AddRows);

}  // namespace caffeine::ops
