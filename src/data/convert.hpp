#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "caffeine/proto.hpp"
#include "data/image.hpp"
#include "data/image_list.hpp"

namespace caffeine::data {

struct ConvertOptions {
  caffe::DataParameter::DB backend = caffe::DataParameter::LMDB;
  std::optional<uint64_t> shuffle_seed;
  bool gray = false;          // image files are decoded to one channel, not three
  int64_t resize_height = 0;  // with resize_width; 0 for not
  int64_t resize_width = 0;
  bool check_size = false;  // all records must have one size
  bool encoded = false;
  std::optional<Encoding> encoding;  // by default an image file's own, and PNG for arrays
  bool skip_bad = false;             // leaves out image files that cannot be read or decoded
  std::function<void(int64_t done, int64_t total)> progress;
};

struct Converted {
  int64_t written = 0;
  int64_t skipped = 0;
};

// Labelled records of one size, to be read once, in order.
class Arrays {
 public:
  virtual ~Arrays() = default;
  virtual int64_t count() const = 0;
  virtual void next(Datum& datum) = 0;
  virtual void require_end() {}
};

// MNIST-style IDX files, plain or gzipped.
std::unique_ptr<Arrays> open_idx(const std::string& images, const std::string& labels);
// The binary version of CIFAR-10, or of CIFAR-100 with its fine labels.
std::unique_ptr<Arrays> open_cifar(const std::vector<std::string>& files);
// If it is not said where the channels are, four axes that look like N x H x W x C are refused.
std::unique_ptr<Arrays> open_npy(const std::string& data, const std::string& labels,
                                 std::optional<bool> channels_last);

// The images below each subfolder, labelled by the place of its name in `classes`. If that is
// empty, it is set to the sorted names.
ImageList list_class_folders(const std::string& folder, std::vector<std::string>& classes);

// The database appears whole or not at all, and an existing one is refused. Keys are 00000000,
// 00000001 and so on, for image files followed by _ and the name. Any `classes` are written to
// labels.txt in the database's folder.
Converted convert(Arrays& arrays, const std::string& database, const ConvertOptions& options = {});
Converted convert(ImageList list, const std::string& database, const ConvertOptions& options = {},
                  const std::vector<std::string>& classes = {});

}  // namespace caffeine::data
