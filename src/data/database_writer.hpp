#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "caffeine/proto.hpp"

namespace caffeine::data {

// A backend's side of writing, into a folder that exists. Errors do not name the database.
class Store {
 public:
  virtual ~Store() = default;
  virtual void put(std::string_view key, std::string_view value) = 0;
  virtual void sync() = 0;
};

std::unique_ptr<Store> create_lmdb(const std::string& folder);
std::unique_ptr<Store> create_leveldb(const std::string& folder);

// Writes a new database, which appears under its name at finish() or not at all.
class DatabaseWriter {
 public:
  // Refuses one that exists.
  explicit DatabaseWriter(const std::string& database,
                          caffe::DataParameter::DB backend = caffe::DataParameter::LMDB);
  DatabaseWriter(const DatabaseWriter&) = delete;
  DatabaseWriter& operator=(const DatabaseWriter&) = delete;
  ~DatabaseWriter();

  void put(std::string_view key, std::string_view value);             // each key once
  void add_file(const std::string& name, std::string_view contents);  // to the database's folder
  void finish();

 private:
  Store& store();

  std::string path_;
  std::string temporary_;
  caffe::DataParameter::DB backend_;
  std::unique_ptr<Store> store_;
};

}  // namespace caffeine::data
