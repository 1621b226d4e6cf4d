#include "data/database.hpp"

#include <filesystem>

#include "core/require.hpp"

namespace caffeine::data {

std::unique_ptr<Cursor> open_database(const std::string& folder, caffe::DataParameter::DB backend) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::directory_iterator listing(folder, error);
  require(error != std::errc::not_a_directory, "this is a file; expected a database's folder");
  require(!error, "cannot open the database: {}", error.message());

  const bool has_lmdb = fs::exists(fs::path(folder) / "data.mdb", error);
  const bool has_leveldb = fs::exists(fs::path(folder) / "CURRENT", error);
  require(has_lmdb || has_leveldb,
          "the folder holds no database: it has neither LMDB's data.mdb nor LevelDB's CURRENT");
  if (backend == caffe::DataParameter::LMDB) {
    require(has_lmdb, "this is a LevelDB, but backend is LMDB; set backend: LEVELDB in data_param");
    return open_lmdb(folder);
  }
  require(has_leveldb,
          "this is an LMDB, but backend is LEVELDB (the default); set backend: LMDB in data_param");
  return open_leveldb(folder);
}

}  // namespace caffeine::data
