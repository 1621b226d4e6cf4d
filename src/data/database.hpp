#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "caffeine/proto.hpp"

namespace caffeine::data {

struct Record {
  std::string_view key;
  std::string_view value;
};

// A pass over a database in the order of its keys. Any number may be open on one database, and each
// is for one thread at a time. Errors do not name the database: callers do.
class Cursor {
 public:
  virtual ~Cursor() = default;

  virtual std::optional<Record> next() = 0;  // nothing after the last record
  virtual void rewind() = 0;
  virtual Record find(
      std::string_view key) = 0;  // of a record that is there; rewind() before next()
  // Whether a Record's bytes stay valid after the next move, until the cursor's end.
  virtual bool records_last() const = 0;
  // May read the whole database, and leaves the cursor anywhere.
  virtual int64_t count() = 0;
};

std::unique_ptr<Cursor> open_database(const std::string& folder, caffe::DataParameter::DB backend);

// open_database() has checked that the folder is of the right kind.
std::unique_ptr<Cursor> open_lmdb(const std::string& folder);
std::unique_ptr<Cursor> open_leveldb(const std::string& folder);

}  // namespace caffeine::data
