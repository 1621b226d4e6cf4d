#include <filesystem>

#include "data/database.hpp"
#include "data/lmdb.hpp"

namespace caffeine::data {
namespace {

// Reading the map beyond the file's end would kill the process.
lmdb::Handle<MDB_env> open_whole(const std::string& folder) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(folder + "/data.mdb", error);
  require(!error, "cannot read data.mdb: {}", error.message());
  require(size > 0, "data.mdb is empty");
  auto environment = lmdb::open(folder, MDB_RDONLY);
  const size_t needed = lmdb::bytes_in_use(environment.get());
  require(size >= needed, "data.mdb is truncated: it has {} of {} bytes", size, needed);
  return environment;
}

std::string_view view(const MDB_val& bytes) {
  return {static_cast<const char*>(bytes.mv_data), bytes.mv_size};
}

class LmdbCursor final : public Cursor {
 public:
  explicit LmdbCursor(const std::string& folder)
      : environment_(open_whole(folder)), transaction_(environment_.get(), MDB_RDONLY) {
    MDB_cursor* opened = nullptr;
    lmdb::check(mdb_cursor_open(transaction_.handle.get(), transaction_.table, &opened));
    cursor_.reset(opened);
  }

  std::optional<Record> next() override {
    MDB_val key, value;
    const int status = mdb_cursor_get(cursor_.get(), &key, &value, move_);
    if (status == MDB_NOTFOUND) return std::nullopt;
    lmdb::check(status);
    move_ = MDB_NEXT;
    return Record{view(key), view(value)};
  }

  Record find(std::string_view key) override {
    MDB_val wanted = lmdb::value_of(key), value;
    lmdb::check(mdb_cursor_get(cursor_.get(), &wanted, &value, MDB_SET_KEY));
    return {view(wanted), view(value)};
  }

  void rewind() override { move_ = MDB_FIRST; }
  bool records_last() const override { return true; }

  int64_t count() override {
    MDB_stat stat;
    lmdb::check(mdb_stat(transaction_.handle.get(), transaction_.table, &stat));
    return static_cast<int64_t>(stat.ms_entries);
  }

 private:
  lmdb::Handle<MDB_env> environment_;
  lmdb::Transaction transaction_;
  lmdb::Handle<MDB_cursor> cursor_;
  MDB_cursor_op move_ = MDB_FIRST;
};

}  // namespace

std::unique_ptr<Cursor> open_lmdb(const std::string& folder) {
  return std::make_unique<LmdbCursor>(folder);
}

}  // namespace caffeine::data
