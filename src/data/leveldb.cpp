#include <leveldb/db.h>
#include <leveldb/write_batch.h>

#include <filesystem>
#include <map>
#include <mutex>

#include "core/require.hpp"
#include "data/database.hpp"
#include "data/database_writer.hpp"

namespace caffeine::data {
namespace {

void check(const leveldb::Status& status) {
  if (!status.ok()) fail("LevelDB reports: {}", status.ToString());
}

// LevelDB lets a folder be opened once, so a process's cursors share the opening.
class OpenDatabases {
 public:
  static std::shared_ptr<leveldb::DB> share(const std::string& folder) {
    static const auto instance = std::make_shared<OpenDatabases>();
    std::error_code error;
    const std::string path = std::filesystem::canonical(folder, error);
    require(!error, "cannot open the database: {}", error.message());
    return {instance->acquire(path), [all = instance, path](leveldb::DB*) { all->release(path); }};
  }

 private:
  struct Entry {
    std::unique_ptr<leveldb::DB> database;
    int users = 0;
  };

  leveldb::DB* acquire(const std::string& path) {
    const std::lock_guard lock(mutex_);
    if (!open_.contains(path)) {
      leveldb::Options options;
      options.paranoid_checks = true;  // or opening would drop damaged records for good
      options.max_open_files = 100;
      leveldb::DB* opened = nullptr;
      check(leveldb::DB::Open(options, path, &opened));
      open_[path].database.reset(opened);
    }
    Entry& entry = open_[path];
    ++entry.users;
    return entry.database.get();
  }

  void release(const std::string& path) {
    const std::lock_guard lock(mutex_);
    if (--open_[path].users == 0) open_.erase(path);
  }

  std::mutex mutex_;
  std::map<std::string, Entry> open_;
};

class LevelDbCursor final : public Cursor {
 public:
  explicit LevelDbCursor(const std::string& folder) : database_(OpenDatabases::share(folder)) {
    leveldb::ReadOptions options;
    options.verify_checksums = true;
    options.fill_cache = false;
    iterator_.reset(database_->NewIterator(options));
  }

  std::optional<Record> next() override {
    if (!started_) {
      iterator_->SeekToFirst();
    } else if (iterator_->Valid()) {
      iterator_->Next();
    }
    started_ = true;
    return current();
  }

  Record find(std::string_view key) override {
    iterator_->Seek({key.data(), key.size()});
    const std::optional<Record> record = current();
    require(record && record->key == key, "a record has gone from the database");
    return *record;
  }

  void rewind() override { started_ = false; }
  bool records_last() const override { return false; }

  int64_t count() override {
    int64_t records = 0;
    for (rewind(); next();) ++records;
    return records;
  }

 private:
  std::optional<Record> current() const {
    check(iterator_->status());
    if (!iterator_->Valid()) return std::nullopt;
    const leveldb::Slice key = iterator_->key(), value = iterator_->value();
    return Record{{key.data(), key.size()}, {value.data(), value.size()}};
  }

  std::shared_ptr<leveldb::DB> database_;
  std::unique_ptr<leveldb::Iterator> iterator_;
  bool started_ = false;
};

class LevelDbStore final : public Store {
 public:
  explicit LevelDbStore(const std::string& folder) {
    leveldb::Options options;
    options.create_if_missing = true;
    options.compression = leveldb::kNoCompression;  // some builds of Caffe lack Snappy
    options.write_buffer_size = size_t{64} << 20;
    options.max_open_files = 100;
    leveldb::DB* opened = nullptr;
    check(leveldb::DB::Open(options, folder, &opened));
    database_.reset(opened);
  }

  void put(std::string_view key, std::string_view value) override {
    check(database_->Put({}, {key.data(), key.size()}, {value.data(), value.size()}));
  }

  // Compacting moves every record into tables, which are synced. The write reports its failure.
  void sync() override {
    const leveldb::Slice before_all;
    database_->CompactRange(&before_all, &before_all);
    leveldb::WriteBatch nothing;
    leveldb::WriteOptions durably;
    durably.sync = true;
    check(database_->Write(durably, &nothing));
  }

 private:
  std::unique_ptr<leveldb::DB> database_;
};

}  // namespace

std::unique_ptr<Store> create_leveldb(const std::string& folder) {
  return std::make_unique<LevelDbStore>(folder);
}

std::unique_ptr<Cursor> open_leveldb(const std::string& folder) {
  return std::make_unique<LevelDbCursor>(folder);
}

}  // namespace caffeine::data
