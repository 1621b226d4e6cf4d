#include "data/idx.hpp"

#include <zlib.h>

#include <array>
#include <cerrno>
#include <memory>

#include "caffeine/proto.hpp"
#include "core/require.hpp"
#include "data/image.hpp"
#include "data/lmdb_writer.hpp"
#include "io/files.hpp"

namespace caffeine::data {
namespace {

constexpr int64_t kMaxRecords = 100'000'000;  // so that keys of eight digits keep the order

// Four bytes that name the element type and the number of axes, big-endian sizes, then elements.
class IdxFile {
 public:
  // zlib reads a file that is not gzipped as it is.
  IdxFile(const std::string& name, uint32_t axes, uint32_t most_axes, const char* contents)
      : name_(name), file_(gzopen(name.c_str(), "rbe"), gzclose) {
    if (!file_) io::fail_system(name, "read", errno);
    constexpr uint32_t kUnsignedBytes = 0x0800;
    const uint32_t magic = read_number();
    require(magic >= kUnsignedBytes + axes && magic <= kUnsignedBytes + most_axes,
            "{}: the file starts with {:#010x}; expected {:#010x}, as in an IDX file of {}", name,
            magic, kUnsignedBytes + axes, contents);
    while (shape_.size() < magic - kUnsignedBytes) shape_.push_back(read_number());
  }

  const Shape& shape() const { return shape_; }

  void read(void* to, int64_t bytes) {
    require(read_up_to(to, bytes) == bytes, "{}: the file is truncated", name_);
  }

  // Reaching the end also makes zlib compare its checksum.
  void require_end() {
    char extra = 0;
    require(read_up_to(&extra, 1) == 0, "{}: the file goes on after the {} items that it announces",
            name_, shape_[0]);
  }

 private:
  int64_t read_up_to(void* to, int64_t bytes) {
    const int got = gzread(file_.get(), to, static_cast<unsigned>(bytes));
    int status = Z_OK;
    const char* message = gzerror(file_.get(), &status);  // starts with the file's name
    require(status != Z_BUF_ERROR, "{}: the file is truncated", name_);
    if (status != Z_OK) throw Error(message);
    return got;
  }

  uint32_t read_number() {
    std::array<uint8_t, 4> bytes{};
    read(bytes.data(), bytes.size());
    return uint32_t{bytes[0]} << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
  }

  std::string name_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  Shape shape_;
};

}  // namespace

int64_t convert_idx(const std::string& images, const std::string& labels,
                    const std::string& database) {
  IdxFile image_file(images, 3, 4, "images");
  IdxFile label_file(labels, 1, 1, "labels");
  const int64_t count = image_file.shape()[0];
  require(count == label_file.shape()[0], "{} has {} images but {} has {} labels", images, count,
          labels, label_file.shape()[0]);
  require(count > 0 && count <= kMaxRecords, "{}: the file has {} images; expected 1 to {}", images,
          count, kMaxRecords);
  Shape sizes = image_file.shape();
  if (sizes.size() == 3) sizes.insert(sizes.begin() + 1, 1);
  const ImageSize size =
      at(images, [&] { return ImageSize::checked(sizes[1], sizes[2], sizes[3]); });

  Datum datum;
  datum.set_channels(size.channels);
  datum.set_height(size.height);
  datum.set_width(size.width);
  datum.mutable_data()->resize(size.count());
  LmdbWriter writer(database);
  for (int64_t i = 0; i < count; ++i) {
    uint8_t label = 0;
    image_file.read(datum.mutable_data()->data(), size.count());
    label_file.read(&label, 1);
    datum.set_label(label);
    writer.put(fmt::format("{:08d}", i), datum.SerializeAsString());
  }
  image_file.require_end();
  label_file.require_end();
  writer.finish();
  return count;
}

}  // namespace caffeine::data
