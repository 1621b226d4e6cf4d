#include "data/arrays.hpp"

#include <algorithm>
#include <cstring>

#include "caffeine/filler.hpp"
#include "core/random.hpp"
#include "core/require.hpp"

namespace caffeine::data {
namespace {

template <class Field>
auto for_top(const Field& values, const char* name, int top, int tops) {
  require(values.size() == 1 || values.size() == tops,
          "it has {} {} entries for {} tops; expected one for each, or one for all", values.size(),
          name, tops);
  return values[values.size() == 1 ? 0 : top];
}

std::vector<Shape> shapes_of(const caffe::DummyDataParameter& param, int tops) {
  const bool old =
      param.num_size() + param.channels_size() + param.height_size() + param.width_size() > 0;
  require(!old || param.shape().empty(), "give shape or num, channels, height and width, not both");
  std::vector<Shape> shapes(tops);
  for (int top = 0; top < tops; ++top) {
    if (old) {
      shapes[top].assign({for_top(param.num(), "num", top, tops),
                          for_top(param.channels(), "channels", top, tops),
                          for_top(param.height(), "height", top, tops),
                          for_top(param.width(), "width", top, tops)});
    } else {
      const auto sizes = for_top(param.shape(), "shape", top, tops).dim();
      shapes[top].assign(sizes.begin(), sizes.end());
    }
    require(std::ranges::count(shapes[top], 0) == 0, "the shape {} is empty",
            to_string(shapes[top]));
  }
  return shapes;
}

std::vector<Shape> shapes_of(const caffe::MemoryDataParameter& param) {
  const Shape shape{param.batch_size(), param.channels(), param.height(), param.width()};
  require(std::ranges::count(shape, 0) == 0,
          "batch_size, channels, height and width are {}; expected each to be at least 1",
          to_string(shape));
  return {shape, {shape[0]}};
}

Blob copy_as(DType type, const Blob& source) {
  Blob copy(source.shape(), type);
  source.type() == type ? copy.CopyFrom(source) : copy.set_data_values(source.data_values());
  return copy;
}

}  // namespace

FilledArrays::FilledArrays(const caffe::DummyDataParameter& param, int tops, uint64_t seed)
    : ArraySource(shapes_of(param, tops), seed), fillers_(tops) {
  for (int top = 0; top < tops && !param.data_filler().empty(); ++top) {
    fillers_[top] = for_top(param.data_filler(), "data_filler", top, tops);
    Blob trial(Shape(shapes()[top].size(), 1));  // so that a bad filler is refused at once
    Fill(fillers_[top], trial, seed);
  }
}

std::optional<std::vector<double>> FilledArrays::constants() const {
  std::vector<double> values;
  for (const FillerParameter& filler : fillers_) {
    if (filler.type() != "constant") return std::nullopt;
    values.push_back(filler.value());
  }
  return values;
}

void FilledArrays::fill(const Blobs& batch, uint64_t position, uint64_t seed) {
  for (size_t top = 0; top < batch.size(); ++top) {
    Fill(fillers_[top], *batch[top], derive_seed(derive_seed(seed, position), top));
  }
}

GivenArrays::GivenArrays(const caffe::MemoryDataParameter& param, DType type)
    : ArraySource(shapes_of(param), 0), type_(type) {}

void GivenArrays::reset(const Blob& data, const Blob& labels) {
  const auto without_ones = [](const Shape& shape) {
    std::vector<int64_t> record(shape.begin() + 1, shape.end());
    std::erase(record, 1);
    return record;
  };
  const Shape& batch = shapes()[0];
  const bool fits = data.count() > 0 && data.num_axes() > 0 &&
                    (without_ones(data.shape()) == without_ones(batch) ||
                     data.shape() == Shape{data.shape(0), element_count(batch) / batch[0]});
  require(fits, "the data has shape {}; expected one or more records of {}",
          to_string(data.shape()), to_string(Shape(batch.begin() + 1, batch.end())));
  require(labels.count() == data.shape(0), "there are {} labels for {} records", labels.count(),
          data.shape(0));
  if (record_count()) seek(0, 0);
  arrays_ = {copy_as(type_, data), copy_as(type_, labels)};
}

std::optional<int64_t> GivenArrays::record_count() const {
  return arrays_[1].count() > 0 ? std::optional(arrays_[1].count()) : std::nullopt;
}

void GivenArrays::fill(const Blobs& batch, uint64_t position, uint64_t /*seed*/) {
  const int64_t records = arrays_[1].count();
  require(records > 0, "a MemoryData layer has no records; give it some with Net::SetInputArrays");
  for (size_t top = 0; top < batch.size(); ++top) {
    const size_t bytes = batch[top]->count(1) * size_of(type_);
    const auto* from = static_cast<const char*>(arrays_[top].data().read(Device::cpu()));
    auto* to = static_cast<char*>(batch[top]->data().write(Device::cpu()));
    for (int64_t i = 0; i < batch[top]->shape(0); ++i) {
      std::memcpy(to + i * bytes, from + (position + i) % records * bytes, bytes);
    }
  }
}

}  // namespace caffeine::data
