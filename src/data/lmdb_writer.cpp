#include <algorithm>

#include "data/database_writer.hpp"
#include "data/lmdb.hpp"
#include "io/printable.hpp"

namespace caffeine::data {
namespace {

constexpr size_t kTransactionBytes = size_t{32} << 20;
constexpr size_t kRecordOverhead = 64;

class LmdbStore final : public Store {
 public:
  explicit LmdbStore(const std::string& folder) : environment_(lmdb::open(folder, MDB_NOSYNC)) {}

  void put(std::string_view key, std::string_view value) override {
    const size_t bytes = key.size() + value.size() + kRecordOverhead;
    if (bytes > room_) {
      commit();
      begin(bytes);
    }
    room_ -= bytes;
    MDB_val stored_key = lmdb::value_of(key), stored_value = lmdb::value_of(value);
    const int status = mdb_put(transaction_->handle.get(), transaction_->table, &stored_key,
                               &stored_value, MDB_NOOVERWRITE);
    if (status == MDB_KEYEXIST) fail("key \"{}\" is given twice", io::printable(key));
    lmdb::check(status);
  }

  void sync() override {
    commit();
    lmdb::check(mdb_env_sync(environment_.get(), 1));
  }

 private:
  // The map can grow only between transactions. One may copy every page and half-fill its new ones.
  void begin(size_t bytes) {
    room_ = std::max(bytes, kTransactionBytes);
    const size_t map_size = 2 * lmdb::bytes_in_use(environment_.get()) + 4 * room_;
    lmdb::check(mdb_env_set_mapsize(environment_.get(), map_size));
    transaction_ = std::make_unique<lmdb::Transaction>(environment_.get(), 0);
  }

  void commit() {
    if (!transaction_) return;
    MDB_txn* done = transaction_->handle.release();
    transaction_.reset();
    room_ = 0;
    lmdb::check(mdb_txn_commit(done));
  }

  lmdb::Handle<MDB_env> environment_;
  std::unique_ptr<lmdb::Transaction> transaction_;
  size_t room_ = 0;  // left in the transaction
};

}  // namespace

std::unique_ptr<Store> create_lmdb(const std::string& folder) {
  return std::make_unique<LmdbStore>(folder);
}

}  // namespace caffeine::data
