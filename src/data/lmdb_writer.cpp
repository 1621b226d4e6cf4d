#include "data/lmdb_writer.hpp"

#include <algorithm>
#include <filesystem>
#include <optional>

#include "data/lmdb.hpp"
#include "io/files.hpp"
#include "io/printable.hpp"

namespace caffeine::data {
namespace {

namespace fs = std::filesystem;

constexpr size_t kTransactionBytes = size_t{32} << 20;
constexpr size_t kRecordOverhead = 64;

}  // namespace

struct LmdbWriter::Impl {
  ~Impl() {
    transaction.reset();
    environment.reset();
    std::error_code ignored;
    fs::remove_all(temporary, ignored);
  }

  // The map can grow only between transactions. One may copy every page and half-fill its new ones.
  void begin(size_t bytes) {
    room = std::max(bytes, kTransactionBytes);
    const size_t map_size = 2 * lmdb::bytes_in_use(environment.get()) + 4 * room;
    lmdb::check(mdb_env_set_mapsize(environment.get(), map_size));
    transaction.emplace(environment.get(), 0);
  }

  void commit() {
    if (!transaction) return;
    MDB_txn* done = transaction->handle.release();
    transaction.reset();
    room = 0;
    lmdb::check(mdb_txn_commit(done));
  }

  std::string path;
  std::string temporary;
  lmdb::Handle<MDB_env> environment;
  std::optional<lmdb::Transaction> transaction;
  size_t room = 0;  // left in the transaction
};

LmdbWriter::LmdbWriter(const std::string& database) : impl_(std::make_unique<Impl>()) {
  impl_->path = database.substr(0, database.find_last_not_of('/') + 1);
  std::error_code error;
  require(!fs::exists(database, error), "{} already exists; remove it or choose another name",
          database);
  require(!impl_->path.empty(), "the database's name is empty");
  impl_->temporary = io::temporary_beside(impl_->path);
  fs::create_directory(impl_->temporary, error);
  if (error) io::fail_system(database, "create the database", error.value());
  impl_->environment = at(database, [&] { return lmdb::open(impl_->temporary, MDB_NOSYNC); });
}

LmdbWriter::~LmdbWriter() = default;

void LmdbWriter::put(std::string_view key, std::string_view value) {
  at(impl_->path, [&] {
    require(impl_->environment != nullptr, "the database is already finished");
    const size_t bytes = key.size() + value.size() + kRecordOverhead;
    if (bytes > impl_->room) {
      impl_->commit();
      impl_->begin(bytes);
    }
    impl_->room -= bytes;
    MDB_val stored_key = lmdb::value_of(key), stored_value = lmdb::value_of(value);
    const int status = mdb_put(impl_->transaction->handle.get(), impl_->transaction->table,
                               &stored_key, &stored_value, MDB_NOOVERWRITE);
    if (status == MDB_KEYEXIST) fail("key \"{}\" is given twice", io::printable(key));
    lmdb::check(status);
  });
}

void LmdbWriter::finish() {
  at(impl_->path, [&] {
    require(impl_->environment != nullptr, "the database is already finished");
    impl_->commit();
    lmdb::check(mdb_env_sync(impl_->environment.get(), 1));
  });
  impl_->environment.reset();
  io::publish(impl_->temporary, impl_->path);
}

}  // namespace caffeine::data
