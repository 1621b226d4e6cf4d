#include "data/batch_reader.hpp"

#include <algorithm>
#include <optional>

#include "core/random.hpp"
#include "core/require.hpp"
#include "data/parallel.hpp"
#include "data/prefetcher.hpp"
#include "data/records.hpp"
#include "data/transform.hpp"

namespace caffeine::data {
namespace {

constexpr int64_t kMaxBatchSize = 1 << 24;
constexpr uint32_t kMaxPrefetch = 64;

int64_t aligned(int64_t bytes) { return round_up(bytes, 16); }

std::unique_ptr<Records> records_of(const LayerParameter& layer) {
  if (layer.type() == "ImageData") return listed_records(layer.image_data_param());
  return layer.type() == "WindowData" ? window_records(layer) : database_records(layer);
}

// Turns records into raw batches.
class BatchFiller {
 public:
  explicit BatchFiller(const LayerParameter& layer) : records_(records_of(layer)) {
    require(batch_size() > 0 && batch_size() <= kMaxBatchSize, "batch_size is {}; expected 1 to {}",
            batch_size(), kMaxBatchSize);
    Slot first;
    records_->choose_first(first);
    at_record(first, [&] { records_->load(first); });
    transform_.emplace(layer, first.sample.size());
    typical_bytes_ = header_bytes() + batch_size() * aligned(first.sample.pixel_bytes());
  }

  const Records& records() const { return *records_; }
  const Transform& transform() const { return *transform_; }
  int64_t batch_size() const { return records_->settings().batch_size; }
  int64_t typical_bytes() const { return typical_bytes_; }

  void start(uint64_t position, uint64_t seed) {
    position_ = position;
    seed_ = seed;
    const uint32_t most = records_->settings().rand_skip;
    records_->start(position + (most == 0 ? 0 : philox(seed, 1, 0)[0] % most), seed);
  }

  void fill(BatchBuffer& buffer) {
    slots_.resize(batch_size());
    items_.resize(batch_size());
    const bool from_files = records_->settings().from_files;
    for (Slot& slot : slots_) {
      records_->choose_next(slot);
      if (!from_files) at_record(slot, [&] { records_->load(slot); });
    }
    if (from_files) share_out(batch_size() / 4, [&](int64_t i) { records_->load(slots_[i]); });
    int64_t bytes = header_bytes();
    share_out(1, [&](int64_t i) {
      items_[i] = transform_->describe(slots_[i].sample, seed_, position_ + i);
      items_[i].offset = bytes;
      bytes += aligned(slots_[i].sample.pixel_bytes());
    });
    write(buffer.resize(bytes), bytes);
    position_ += batch_size();
  }

 private:
  bool warps() const { return transform_->framing() != Framing::crop; }
  int64_t header_bytes() const {
    return aligned(batch_size() *
                   static_cast<int64_t>(sizeof(RawItem) + (warps() ? sizeof(Warp) : 0)));
  }

  // Like at(), but the place is put into words only on failure.
  template <class Action>
  void at_record(const Slot& slot, Action&& action) const {
    try {
      action();
    } catch (const Error& error) {
      fail("{}: {}", records_->place(slot), error.what());
    }
  }

  template <class Action>
  void share_out(int64_t threads, const Action& action) const {
    in_parallel(batch_size(), threads,
                [&](int64_t i) { at_record(slots_[i], [&] { action(i); }); });
  }

  void write(uint8_t* buffer, int64_t bytes) const {
    auto* items = reinterpret_cast<RawItem*>(buffer);
    auto* item_warps = reinterpret_cast<Warp*>(items + batch_size());
    // A thread is worth starting for about a millisecond's work. A few saturate the memory bus.
    const bool decodes = slots_.front().sample.is_encoded();
    share_out(decodes ? bytes >> 17 : std::min<int64_t>(bytes >> 22, 4), [&](int64_t i) {
      items[i] = items_[i];
      if (warps())
        item_warps[i] = transform_->warp(items_[i], slots_[i].window, seed_, position_ + i);
      slots_[i].sample.write_pixels(buffer + items_[i].offset);
    });
  }

  std::unique_ptr<Records> records_;
  std::optional<Transform> transform_;
  int64_t typical_bytes_ = 0;
  std::vector<Slot> slots_;
  std::vector<RawItem> items_;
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
Framing BatchReader::framing() const { return impl_->filler.transform().framing(); }
uint64_t BatchReader::records_read() const { return impl_->records_read; }

std::optional<int64_t> BatchReader::record_count() const {
  if (!impl_->record_count) impl_->record_count = impl_->filler.records().count();
  return impl_->record_count;
}

std::shared_ptr<const RawBatch> BatchReader::next() {
  BatchFiller& filler = impl_->filler;
  if (!impl_->prefetcher) {
    filler.start(impl_->records_read, impl_->seed);
    impl_->prefetcher.emplace(impl_->device, filler.typical_bytes(),
                              std::clamp(filler.records().settings().prefetch, 1U, kMaxPrefetch),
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
