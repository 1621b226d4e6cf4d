#include "data/batch_reader.hpp"

#include <glog/logging.h>
#include <omp.h>

#include <algorithm>
#include <future>
#include <optional>

#include "core/random.hpp"
#include "core/require.hpp"
#include "data/database.hpp"
#include "data/prefetcher.hpp"
#include "data/sample.hpp"
#include "data/transform.hpp"
#include "io/printable.hpp"

namespace caffeine::data {
namespace {

constexpr int64_t kMaxBatchSize = 1 << 24;
constexpr uint32_t kMaxPrefetch = 64;

int64_t aligned(int64_t bytes) { return round_up(bytes, 16); }

// One record of the batch that is being filled.
struct Slot {
  Record record;
  std::string key, value;  // copies, where the database's own bytes do not last
  Sample sample;
  RawItem item;
};

// Turns a database's records into raw batches.
class BatchFiller {
 public:
  explicit BatchFiller(const LayerParameter& layer)
      : param_(layer.data_param()), color_(color_of(layer)) {
    require(!param_.source().empty(), "data_param needs a source");
    require(param_.batch_size() > 0 && param_.batch_size() <= kMaxBatchSize,
            "batch_size is {}; expected 1 to {}", param_.batch_size(), kMaxBatchSize);
    cursor_ = at(param_.source(), [&] { return open(); });
    Slot first;
    read(first);
    transform_.emplace(layer, first.sample.size());
    if (color_ != Color::as_stored && !first.sample.is_encoded()) {
      LOG(WARNING) << param_.source()
                   << ": the records are not encoded, so force_color and force_gray do nothing";
    }
    typical_bytes_ = header_bytes() + batch_size() * aligned(first.sample.pixel_bytes());
  }

  const caffe::DataParameter& param() const { return param_; }
  const Transform& transform() const { return *transform_; }
  int64_t batch_size() const { return param_.batch_size(); }
  int64_t typical_bytes() const { return typical_bytes_; }
  // On a cursor of its own, so it may be called during fill().
  int64_t count_records() const {
    return at(param_.source(), [&] { return open()->count(); });
  }

  void start(uint64_t position, uint64_t seed) {
    position_ = position;
    seed_ = seed;
    const uint32_t most = param_.rand_skip();
    at(param_.source(),
       [&] { move_to(position + (most == 0 ? 0 : philox(seed, 1, 0)[0] % most)); });
  }

  void fill(BatchBuffer& buffer) {
    slots_.resize(batch_size());
    int64_t bytes = header_bytes();
    for (Slot& slot : slots_) {
      read(slot);
      at_record(slot, [&] { slot.item = transform_->describe(slot.sample, seed_, position_++); });
      slot.item.offset = bytes;
      bytes += aligned(slot.sample.pixel_bytes());
    }
    write(buffer.resize(bytes), threads_for(bytes));
  }

 private:
  std::unique_ptr<Cursor> open() const { return open_database(param_.source(), param_.backend()); }
  int64_t header_bytes() const { return aligned(batch_size() * int64_t{sizeof(RawItem)}); }

  // Like at(), but the place is put into words only on failure.
  template <class Action>
  void at_record(const Slot& slot, Action&& action) const {
    try {
      action();
    } catch (const Error& error) {
      fail("{}: record \"{}\": {}", param_.source(), io::printable(slot.record.key), error.what());
    }
  }

  // Makes at most two passes, however large the index.
  void move_to(uint64_t index) {
    cursor_->rewind();
    for (uint64_t passed = 0; passed < index; ++passed) {
      if (!cursor_->next()) return move_to(passed == 0 ? 0 : index % passed);
    }
  }

  Record next_record() {
    if (const std::optional<Record> record = cursor_->next()) return *record;
    cursor_->rewind();
    const std::optional<Record> first = cursor_->next();
    require(first.has_value(), "the database has no records");
    return *first;
  }

  void read(Slot& slot) {
    slot.record = at(param_.source(), [&] { return next_record(); });
    if (!cursor_->records_last()) {
      slot.record = {slot.key = slot.record.key, slot.value = slot.record.value};
    }
    at_record(slot, [&] { slot.sample.parse(slot.record.value, color_); });
  }

  // A thread is worth starting for about a millisecond's work. A few saturate the memory bus.
  int64_t threads_for(int64_t bytes) const {
    const bool decodes = slots_.front().sample.is_encoded();
    const int64_t wanted =
        decodes ? std::min<int64_t>(bytes >> 17, 16) : std::min<int64_t>(bytes >> 22, 4);
    return wanted <= 1 ? 1 : std::min<int64_t>(wanted, omp_get_num_procs());
  }

  // OpenMP's workers would spin between batches, on cores that the net needs.
  void write(uint8_t* buffer, int64_t threads) const {
    const auto write_share = [&](int64_t share) {
      const int64_t end = batch_size() * (share + 1) / threads;
      for (int64_t i = batch_size() * share / threads; i < end; ++i) {
        const Slot& slot = slots_[i];
        reinterpret_cast<RawItem*>(buffer)[i] = slot.item;
        at_record(slot, [&] { slot.sample.write_pixels(buffer + slot.item.offset); });
      }
    };
    std::vector<std::future<void>> others(threads - 1);
    for (int64_t share = 1; share < threads; ++share) {
      others[share - 1] = std::async(std::launch::async, write_share, share);
    }
    write_share(0);
    for (std::future<void>& other : others) other.get();
  }

  caffe::DataParameter param_;
  Color color_;
  std::unique_ptr<Cursor> cursor_;
  std::optional<Transform> transform_;
  int64_t typical_bytes_ = 0;
  std::vector<Slot> slots_;
  uint64_t position_ = 0;
  uint64_t seed_ = 0;
};

}  // namespace

struct BatchReader::Impl {
  BatchFiller filler;
  Device device;
  uint64_t seed;
  uint64_t records_read = 0;
  Shape shape;
  std::optional<int64_t> record_count;   // counted when first asked for: a LevelDB is read in full
  std::optional<Prefetcher> prefetcher;  // last, so that its thread ends first
};

BatchReader::BatchReader(const LayerParameter& layer, Device device, uint64_t seed)
    : impl_(new Impl{BatchFiller(layer), device, seed}) {
  const ImageSize size = impl_->filler.transform().output_size();
  impl_->shape = {impl_->filler.batch_size(), size.channels, size.height, size.width};
}

BatchReader::~BatchReader() = default;

const Shape& BatchReader::shape() const { return impl_->shape; }
const Mean& BatchReader::mean() const { return impl_->filler.transform().mean(); }
uint64_t BatchReader::records_read() const { return impl_->records_read; }

std::optional<int64_t> BatchReader::record_count() const {
  if (!impl_->record_count) impl_->record_count = impl_->filler.count_records();
  return impl_->record_count;
}

std::shared_ptr<const RawBatch> BatchReader::next() {
  BatchFiller& filler = impl_->filler;
  if (!impl_->prefetcher) {
    filler.start(impl_->records_read, impl_->seed);
    impl_->prefetcher.emplace(impl_->device, filler.typical_bytes(),
                              std::clamp(filler.param().prefetch(), 1U, kMaxPrefetch),
                              [&filler](BatchBuffer& buffer) { filler.fill(buffer); });
  }
  std::shared_ptr<const RawBatch> batch = impl_->prefetcher->next();
  impl_->records_read += filler.batch_size();
  return batch;
}

void BatchReader::seek(uint64_t records_read, uint64_t seed) {
  impl_->prefetcher.reset();
  impl_->records_read = records_read;
  impl_->seed = seed;
}

}  // namespace caffeine::data
