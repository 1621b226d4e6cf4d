#include "data/hdf5_arrays.hpp"

#include <algorithm>
#include <cstring>

#include "core/random.hpp"
#include "core/require.hpp"
#include "io/hdf5.hpp"
#include "io/text.hpp"

namespace caffeine::data {
namespace {

using io::hdf5::Dataset;
using io::hdf5::File;

Shape with_rows(Shape shape, int64_t rows) {
  shape[0] = rows;
  return shape;
}

// Checks that the datasets fit each other and `shapes`, which the first file sets.
int64_t count_rows(const File& file, const LayerParameter& layer, std::vector<Shape>& shapes) {
  int64_t rows = 0;
  for (int top = 0; top < layer.top_size(); ++top) {
    const std::string& name = layer.top(top);
    const Shape shape = file.dataset(name).shape();
    require(!shape.empty(), "dataset \"{}\" is one number; expected rows", name);
    if (top == 0) rows = shape[0];
    require(shape[0] == rows, "dataset \"{}\" has {} rows, but \"{}\" has {}", name, shape[0],
            layer.top(0), rows);
    const Shape batch = with_rows(shape, layer.hdf5_data_param().batch_size());
    require(element_count(batch) > 0, "dataset \"{}\" has the empty shape {}", name,
            to_string(shape));
    if (top == std::ssize(shapes)) shapes.push_back(batch);
    require(batch == shapes[top], "dataset \"{}\" has shape {}; expected {}, like the first file",
            name, to_string(shape), to_string(with_rows(shapes[top], rows)));
  }
  return rows;
}

}  // namespace

Hdf5Arrays::Survey Hdf5Arrays::survey(const LayerParameter& layer) {
  const std::string& list = layer.hdf5_data_param().source();
  require(!list.empty(), "hdf5_data_param needs a source");
  require(layer.hdf5_data_param().batch_size() > 0, "batch_size is 0; expected at least 1");
  require(layer.top_size() > 0, "it needs tops that are named like the datasets");
  require(!File::has_signature(list),
          "{}: this is an HDF5 file; expected a text file that lists such files", list);
  Survey found;
  for (const io::Line& line : io::read_lines(list)) {
    const int64_t rows = at(io::place(list, line.number) + ": " + line.text, [&] {
      return count_rows(File(line.text, File::Mode::read), layer, found.shapes);
    });
    if (rows > 0) found.tables.push_back({line.text, rows});
  }
  require(!found.tables.empty(), "{}: its files have no rows", list);
  return found;
}

Hdf5Arrays::Hdf5Arrays(const LayerParameter& layer, uint64_t seed, int64_t window_bytes)
    : Hdf5Arrays(layer, seed, window_bytes, survey(layer)) {}

Hdf5Arrays::Hdf5Arrays(const LayerParameter& layer, uint64_t seed, int64_t window_bytes,
                       Survey found)
    : ArraySource(std::move(found.shapes), seed),
      names_(layer.top().begin(), layer.top().end()),
      tables_(std::move(found.tables)),
      shuffles_(layer.hdf5_data_param().shuffle()),
      window_bytes_(window_bytes),
      table_order_(std::ssize(tables_), shuffles_),
      loaded_(names_.size()) {
  for (const Table& table : tables_) total_rows_ += table.rows;
}

void Hdf5Arrays::fill(const Blobs& batch, uint64_t position, uint64_t seed) {
  const DType type = batch[0]->type();
  for (int64_t row = 0; row < batch[0]->shape(0); ++row, ++position) {
    if (seed != window_seed_ || position - window_start_ >= window_.size()) {
      move_window(position, seed, type);
    }
    const int64_t place = window_[position - window_start_];
    for (size_t top = 0; top < batch.size(); ++top) {
      const size_t bytes = batch[top]->count(1) * size_of(type);
      std::memcpy(static_cast<char*>(batch[top]->data().write(Device::cpu())) + row * bytes,
                  static_cast<const char*>(loaded_[top].data().read(Device::cpu())) + place * bytes,
                  bytes);
    }
  }
}

void Hdf5Arrays::move_window(uint64_t position, uint64_t seed, DType type) {
  window_.clear();
  uint64_t turn = position / total_rows_ * tables_.size();
  auto first = static_cast<int64_t>(position % total_rows_);
  const auto table_of = [&](uint64_t number) { return &tables_[table_order_.at(number, seed)]; };
  while (first >= table_of(turn)->rows) first -= table_of(turn++)->rows;
  const Table* table = table_of(turn);

  int64_t row_bytes = 0;
  for (const Shape& shape : shapes()) {
    row_bytes += element_count(shape) / shape[0] * static_cast<int64_t>(size_of(type));
  }
  std::vector<int64_t> rows(std::clamp<int64_t>(window_bytes_ / row_bytes, 1, table->rows - first));
  Order row_order(table->rows, shuffles_);
  const uint64_t row_seed = derive_seed(~seed, turn);
  for (int64_t& row : rows) row = row_order.at(first++, row_seed);

  std::vector<int64_t> ascending = rows;
  std::ranges::sort(ascending);
  if (table != loaded_table_ || ascending != loaded_rows_) {
    loaded_table_ = nullptr;
    loaded_rows_ = std::move(ascending);
    at(table->file, [&] { load(*table, type); });
    loaded_table_ = table;
  }
  for (int64_t& row : rows)
    row = std::ranges::lower_bound(loaded_rows_, row) - loaded_rows_.begin();
  window_ = std::move(rows);
  window_start_ = position;
  window_seed_ = seed;
}

void Hdf5Arrays::load(const Table& table, DType type) {
  const File file(table.file, File::Mode::read);
  const int64_t count = std::ssize(loaded_rows_);
  for (size_t top = 0; top < names_.size(); ++top) {
    const Dataset dataset = file.dataset(names_[top]);
    require(dataset.shape() == with_rows(shapes()[top], table.rows),
            "dataset \"{}\" has changed its shape since the net was set up", names_[top]);
    Blob& loaded = loaded_[top];
    loaded.set_type(type);
    loaded.Reshape(with_rows(shapes()[top], count));
    auto* to = static_cast<char*>(loaded.data().write(Device::cpu()));
    for (int64_t begin = 0, end = 1; begin < count; begin = end++) {
      while (end < count && loaded_rows_[end] == loaded_rows_[end - 1] + 1) ++end;
      dataset.read_rows(loaded_rows_[begin], end - begin, type,
                        to + begin * loaded.count(1) * size_of(type));
    }
  }
}

}  // namespace caffeine::data
