#pragma once

#include <memory>
#include <optional>
#include <string>

#include "caffeine/proto.hpp"
#include "data/batch_layout.hpp"
#include "data/database.hpp"
#include "data/sample.hpp"

namespace caffeine::data {

// One record of the batch that is being filled.
struct Slot {
  Record record;           // in a database
  int64_t index = 0;       // in a list
  std::string key, value;  // hold the bytes, unless the database's own last
  Sample sample;
  Warp window;  // for WindowData
};

// Where a BatchReader's labelled images come from, without end.
class Records {
 public:
  struct Settings {
    uint32_t batch_size = 0;
    uint32_t rand_skip = 0;
    uint32_t prefetch = 4;
    bool from_files = true;  // so that load() is worth sharing out among threads
  };

  explicit Records(const Settings& settings) : settings_(settings) {}
  Records(const Records&) = delete;
  Records& operator=(const Records&) = delete;
  virtual ~Records() = default;

  const Settings& settings() const { return settings_; }
  // May be called while another thread reads.
  virtual std::optional<int64_t> count() const = 0;

  // The record that stands for all in size, whatever the seed.
  virtual void choose_first(Slot& slot) = 0;
  virtual void start(uint64_t position, uint64_t seed) = 0;
  virtual void choose_next(Slot& slot) = 0;
  // Sets the sample of a chosen slot, on any thread. Errors leave out the place.
  virtual void load(Slot& slot) const = 0;
  virtual std::string place(const Slot& slot) const = 0;

 private:
  Settings settings_;
};

std::unique_ptr<Records> database_records(const LayerParameter& layer);
std::unique_ptr<Records> listed_records(const caffe::ImageDataParameter& param);
std::unique_ptr<Records> window_records(const LayerParameter& layer);

}  // namespace caffeine::data
