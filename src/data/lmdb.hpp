#pragma once

#include <lmdb.h>

#include <memory>
#include <string>

#include "core/require.hpp"

// Owning handles for LMDB's C interface.
namespace caffeine::data::lmdb {

inline void check(int status) {
  if (status != MDB_SUCCESS) fail("LMDB reports: {}", mdb_strerror(status));
}

inline MDB_val value_of(std::string_view bytes) {
  return {bytes.size(), const_cast<char*>(bytes.data())};
}

struct Close {
  void operator()(MDB_env* environment) const { mdb_env_close(environment); }
  void operator()(MDB_txn* transaction) const { mdb_txn_abort(transaction); }
  void operator()(MDB_cursor* cursor) const { mdb_cursor_close(cursor); }
};
template <class T>
using Handle = std::unique_ptr<T, Close>;

// Without a lock file, so that nothing is written beside a database that is read, and one process
// can open it many times.
inline Handle<MDB_env> open(const std::string& folder, unsigned flags) {
  MDB_env* created = nullptr;
  check(mdb_env_create(&created));
  Handle<MDB_env> environment(created);
  // LMDB raises this to the size in use. The size recorded in the file is often a terabyte.
  check(mdb_env_set_mapsize(created, size_t{1} << 20));
  check(mdb_env_open(created, folder.c_str(), flags | MDB_NOLOCK | MDB_NOTLS, 0666));
  return environment;
}

inline size_t bytes_in_use(MDB_env* environment) {
  MDB_envinfo info;
  MDB_stat stat;
  check(mdb_env_info(environment, &info));
  check(mdb_env_stat(environment, &stat));
  return (info.me_last_pgno + 1) * stat.ms_psize;
}

struct Transaction {
  Transaction(MDB_env* environment, unsigned flags) {
    MDB_txn* begun = nullptr;
    check(mdb_txn_begin(environment, nullptr, flags, &begun));
    handle.reset(begun);
    check(mdb_dbi_open(begun, nullptr, 0, &table));
  }

  Handle<MDB_txn> handle;
  MDB_dbi table = 0;
};

}  // namespace caffeine::data::lmdb
