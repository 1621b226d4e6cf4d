#include "ops/kernels/lookup.hpp"

#include "ops/kernels/labels.hpp"

namespace caffeine::ops {
namespace {

template <class F>
void run(F /*form*/, Backend on, const TakeRows& k) {
  using R = typename F::R;
  const Labels<R> indices(k.indices, k.table.items(), k.status, k.layer);
  const R* table = k.table.data<R>();
  const R* bias = k.bias.data<R>();
  R* rows = k.rows.mutable_data<R>();
  const int64_t columns = k.table.count() / k.table.items();
  const int64_t runs = ceil_div(columns, kBlockElements);
  const int64_t blocks = checked_index(k.indices.count() * runs, k.rows);
  for_each_block(on, blocks, [=] CAFFEINE_KERNEL(int64_t block, Team team) {
    const auto i = static_cast<int>(block / runs);
    const int row = indices.class_of(i);
    const int64_t first = block % runs * kBlockElements;
    const int64_t end = std::min(first + kBlockElements, columns);
    for (int64_t c = first + team.lane; c < end; c += team.width)
      rows[i * columns + c] =
          row < 0 ? 0 : table[row * columns + c] + (bias != nullptr ? bias[c] : 0);
  });
}

// Each element of the table belongs to one thread, which looks through all the indices for its
// rows.
template <class F>
void run(F /*form*/, Backend on, const AddRows& k) {
  using R = typename F::R;
  constexpr int kStripes = 64;
  constexpr int kRun = 256;
  const Labels<R> indices(k.indices, k.table.items());
  const R* rows = k.rows.data<R>();
  R* table = k.table.mutable_data<R>();
  const int count = checked_index(k.indices.count(), k.indices);
  const int64_t columns = k.table.count() / k.table.items();
  for_each_block(on, kStripes * ceil_div(columns, kRun),
                 [=] CAFFEINE_KERNEL(int64_t block, Team team) {
                   const auto stripe = static_cast<int>(block % kStripes);
                   const int64_t first = block / kStripes * kRun;
                   const int64_t end = std::min(first + kRun, columns);
                   for (int i = 0; i < count; ++i) {
                     const int row = indices.class_of(i);
                     if (row < 0 || row % kStripes != stripe) continue;
                     for (int64_t c = first + team.lane; c < end; c += team.width)
                       table[row * columns + c] += rows[i * columns + c];
                   }
                 });
}

}  // namespace

CAFFEINE_LAUNCH(TakeRows, with_planar_form, table)
CAFFEINE_LAUNCH(AddRows, with_planar_form, table)

}  // namespace caffeine::ops
