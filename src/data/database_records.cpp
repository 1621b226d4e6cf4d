// The records of a Data layer.
#include <glog/logging.h>

#include "core/require.hpp"
#include "data/order.hpp"
#include "data/records.hpp"
#include "data/transform.hpp"
#include "io/printable.hpp"

namespace caffeine::data {
namespace {

class DatabaseRecords final : public Records {
 public:
  DatabaseRecords(const caffe::DataParameter& param, Color color)
      : Records({param.batch_size(), param.rand_skip(), param.prefetch(), false}),
        param_(param),
        color_(color),
        cursor_(at(param_.source(), [&] { return open(); })) {}

  std::optional<int64_t> count() const override {
    return at(param_.source(), [&] { return open()->count(); });
  }

  void choose_first(Slot& slot) override {
    choose_next(slot);
    at(place(slot), [&] { load(slot); });
    LOG_IF(WARNING, color_ != Color::as_stored && !slot.sample.is_encoded())
        << param_.source()
        << ": the records are not encoded, so force_color and force_gray do nothing";
  }

  void start(uint64_t position, uint64_t seed) override {
    position_ = position;
    seed_ = seed;
    at(param_.source(), [&] { param_.shuffle() ? list_keys() : move_to(position); });
  }

  void choose_next(Slot& slot) override {
    slot.record = at(param_.source(), [&] {
      return order_ ? cursor_->find(keys_[order_->at(position_++, seed_)]) : next_record();
    });
    if (!cursor_->records_last()) {
      slot.record = {slot.key = slot.record.key, slot.value = slot.record.value};
    }
  }

  void load(Slot& slot) const override { slot.sample.parse(slot.record.value, color_); }

  std::string place(const Slot& slot) const override {
    return fmt::format("{}: record \"{}\"", param_.source(), io::printable(slot.record.key));
  }

 private:
  std::unique_ptr<Cursor> open() const { return open_database(param_.source(), param_.backend()); }

  void list_keys() {
    if (order_) return;
    keys_.clear();
    cursor_->rewind();
    while (const std::optional<Record> record = cursor_->next()) keys_.emplace_back(record->key);
    order_.emplace(std::ssize(keys_), true);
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

  caffe::DataParameter param_;
  Color color_;
  std::unique_ptr<Cursor> cursor_;
  std::vector<std::string> keys_;  // these four serve shuffling
  std::optional<Order> order_;
  uint64_t position_ = 0;
  uint64_t seed_ = 0;
};

}  // namespace

std::unique_ptr<Records> database_records(const LayerParameter& layer) {
  require(!layer.data_param().source().empty(), "data_param needs a source");
  return std::make_unique<DatabaseRecords>(layer.data_param(), color_of(layer));
}

}  // namespace caffeine::data
