#include "data/database_writer.hpp"

#include <filesystem>

#include "core/require.hpp"
#include "io/files.hpp"

namespace caffeine::data {

namespace fs = std::filesystem;

DatabaseWriter::DatabaseWriter(const std::string& database, caffe::DataParameter::DB backend)
    : path_(database.substr(0, database.find_last_not_of('/') + 1)),
      temporary_(io::temporary_beside(path_)),
      backend_(backend) {
  std::error_code error;
  require(!fs::exists(database, error), "{} already exists; remove it or choose another name",
          database);
  require(!path_.empty(), "the database's name is empty");
  fs::create_directory(temporary_, error);
  if (error) io::fail_system(database, "create the database", error.value());
}

DatabaseWriter::~DatabaseWriter() {
  store_.reset();
  std::error_code ignored;
  fs::remove_all(temporary_, ignored);
}

Store& DatabaseWriter::store() {
  require(!temporary_.empty(), "the database is already finished");
  if (!store_) {
    store_ = (backend_ == caffe::DataParameter::LMDB ? create_lmdb : create_leveldb)(temporary_);
  }
  return *store_;
}

void DatabaseWriter::put(std::string_view key, std::string_view value) {
  at(path_, [&] { store().put(key, value); });
}

void DatabaseWriter::add_file(const std::string& name, std::string_view contents) {
  at(path_, [&] { io::write_file(fs::path(temporary_) / name, contents); });
}

void DatabaseWriter::finish() {
  at(path_, [&] { store().sync(); });
  store_.reset();
  io::publish(temporary_, path_);
  temporary_.clear();
}

}  // namespace caffeine::data
