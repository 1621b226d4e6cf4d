#include "io/hdf5.hpp"

#include <hdf5.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <mutex>

#include "core/random.hpp"
#include "core/require.hpp"
#include "io/files.hpp"
#include "io/printable.hpp"

namespace caffeine::io::hdf5 {
namespace {

using Sizes = std::vector<hsize_t>;

// Not every build of the library is thread-safe.
[[nodiscard]] std::unique_lock<std::recursive_mutex> enter() {
  static std::recursive_mutex mutex;
  std::unique_lock lock(mutex);
  H5dont_atexit();  // its clean-up crashes on a file that a full disk kept from closing
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  return lock;
}

template <class Result>
Result check(Result result) {
  if (result >= 0) return result;
  std::string reason;
  const auto keep_innermost = [](unsigned depth, const H5E_error2_t* error, void* text) {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &reason);
  fail("HDF5 reports: {}", printable(reason, 300));
}

Handle own(hid_t id) {
  return {new int64_t(check(id)), [](const int64_t* owned) {
            const auto lock = enter();
            H5Idec_ref(*owned);
            delete owned;
          }};
}

hid_t native(DType type) {
  switch (type) {
    case DType::f32: return H5T_NATIVE_FLOAT;
    case DType::f64: return H5T_NATIVE_DOUBLE;
    case DType::i32: return H5T_NATIVE_INT32;
    case DType::u8: return H5T_NATIVE_UINT8;
    default: fail("HDF5 files are not written or read as {}", to_string(type));
  }
}

Sizes sizes_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

Handle space_of(const Sizes& sizes, const hsize_t* most = nullptr) {
  return own(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), most));
}

// Some rows, as they lie in memory and in the dataset.
std::array<Handle, 2> select_rows(hid_t dataset, const Shape& shape, int64_t first, int64_t count) {
  Sizes sizes = sizes_of(shape), start(shape.size());
  start.at(0) = first;
  sizes.at(0) = count;
  const Handle stored = own(H5Dget_space(dataset));
  check(H5Sselect_hyperslab(*stored, H5S_SELECT_SET, start.data(), nullptr, sizes.data(), nullptr));
  return {space_of(sizes), stored};
}

Handle text_type(const std::string& text) {
  Handle type = own(H5Tcopy(H5T_C_S1));
  check(H5Tset_size(*type, text.size() + 1));
  return type;
}

template <class Read>
std::string read_text(const Handle& type, const Handle& space, Read read) {
  constexpr size_t kMaxBytes = 1 << 16;
  require(H5Tget_class(*type) == H5T_STRING && H5Tis_variable_str(*type) == 0 &&
              H5Tget_size(*type) <= kMaxBytes && H5Sget_simple_extent_npoints(*space) == 1,
          "expected one string of a fixed length up to {}", kMaxBytes);
  std::string text(H5Tget_size(*type), '\0');
  check(read(*type, text.data()));
  return text.substr(0, text.find('\0'));
}

std::string dataset_place(const std::string& path) {
  return fmt::format("dataset \"{}\"", printable(path));
}

}  // namespace

Dataset::Dataset(Handle handle, std::string path)
    : handle_(std::move(handle)), path_(std::move(path)) {
  const auto lock = enter();
  const Handle type = own(H5Dget_type(*handle_)), space = own(H5Dget_space(*handle_));
  const H5T_class_t kind = H5Tget_class(*type);
  require(kind == H5T_FLOAT || kind == H5T_INTEGER, "it holds neither floats nor integers");
  require(H5Sget_simple_extent_type(*space) != H5S_NULL, "it holds nothing");
  holds_doubles_ = kind == H5T_FLOAT && H5Tget_size(*type) > sizeof(float);
  Sizes sizes(check(H5Sget_simple_extent_ndims(*space)));
  check(H5Sget_simple_extent_dims(*space, sizes.data(), nullptr));
  shape_.assign(sizes.begin(), sizes.end());
  element_count(shape_);  // refuses one beyond the limit
}

void Dataset::require_stored() const {
  constexpr hsize_t kBestCompression = 1032;  // of gzip
  const auto lock = enter();
  const hsize_t bytes = H5Dget_storage_size(*handle_);
  require(element_count(shape_) <= static_cast<int64_t>(bytes * kBestCompression),
          "{} claims the shape {}, but stores only {} bytes", dataset_place(path_),
          to_string(shape_), bytes);
}

void Dataset::read(DType type, void* to) const {
  const auto lock = enter();
  at(dataset_place(path_),
     [&] { check(H5Dread(*handle_, native(type), H5S_ALL, H5S_ALL, H5P_DEFAULT, to)); });
}

void Dataset::read_rows(int64_t first, int64_t count, DType type, void* to) const {
  const auto lock = enter();
  at(dataset_place(path_), [&] {
    const auto [memory, stored] = select_rows(*handle_, shape_, first, count);
    check(H5Dread(*handle_, native(type), *memory, *stored, H5P_DEFAULT, to));
  });
}

void Dataset::append_rows(int64_t count, DType type, const void* from) {
  const auto lock = enter();
  shape_.at(0) += count;
  check(H5Dset_extent(*handle_, sizes_of(shape_).data()));
  const auto [memory, stored] = select_rows(*handle_, shape_, shape_[0] - count, count);
  check(H5Dwrite(*handle_, native(type), *memory, *stored, H5P_DEFAULT, from));
}

bool File::has_signature(const std::string& file) {
  constexpr std::string_view kSignature = "\x89HDF\r\n\x1a\n";
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(file, ignored)) return false;  // a pipe is read only once
  std::string start(kSignature.size(), '\0');
  std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  return start == kSignature;
}

File::File(const std::string& file, Mode mode) {
  const auto lock = enter();
  if (access(file.c_str(), R_OK) != 0) {
    fail("cannot read: {}", std::generic_category().message(errno));
  }
  const unsigned flags = mode == Mode::read ? H5F_ACC_RDONLY : H5F_ACC_RDWR;
  handle_ = own(H5Fopen(file.c_str(), flags, H5P_DEFAULT));
}

File::File() {
  const auto lock = enter();
  const Handle options = own(H5Pcreate(H5P_FILE_ACCESS));
  check(H5Pset_fapl_core(*options, size_t{16} << 20, false));
  const std::string name = fmt::format("in memory {:016x}", system_seed());
  handle_ = own(H5Fcreate(name.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, *options));
}

bool File::has(const std::string& path) const {
  const auto lock = enter();
  return H5Lexists(*handle_, path.c_str(), H5P_DEFAULT) > 0;
}

std::vector<File::Member> File::members(const std::string& group) const {
  const auto lock = enter();
  require(has(group), "it has no group \"{}\"", group);
  const Handle parent = own(H5Gopen2(*handle_, group.c_str(), H5P_DEFAULT));
  std::vector<Member> found;
  const auto add = [](hid_t /*group*/, const char* path, const H5L_info_t* /*link*/, void* all) {
    static_cast<std::vector<Member>*>(all)->push_back({path});
    return 0;
  };
  check(H5Lvisit(*parent, H5_INDEX_NAME, H5_ITER_INC, add, &found));
  for (Member& member : found) {
    member.is_group =
        H5Iget_type(*own(H5Oopen(*parent, member.path.c_str(), H5P_DEFAULT))) == H5I_GROUP;
  }
  return found;
}

Dataset File::dataset(const std::string& path) const {
  const auto lock = enter();
  require(has(path), "it has no {}", dataset_place(path));
  return at(dataset_place(path), [&] {
    // With the default cache, each row of a large compressed chunk would unpack it again.
    const Handle options = own(H5Pcreate(H5P_DATASET_ACCESS));
    check(H5Pset_chunk_cache(*options, 10007, size_t{256} << 20, 1));
    return Dataset(own(H5Dopen2(*handle_, path.c_str(), *options)), path);
  });
}

std::string File::text(const std::string& path) const {
  const auto lock = enter();
  return at(dataset_place(path), [&] {
    const Handle stored = own(H5Dopen2(*handle_, path.c_str(), H5P_DEFAULT));
    return read_text(own(H5Dget_type(*stored)), own(H5Dget_space(*stored)),
                     [&](hid_t type, char* to) {
                       return H5Dread(*stored, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, to);
                     });
  });
}

std::optional<std::string> File::attribute(const std::string& path, const char* name) const {
  const auto lock = enter();
  const Handle owner = own(H5Oopen(*handle_, path.c_str(), H5P_DEFAULT));
  if (check(H5Aexists(*owner, name)) == 0) return std::nullopt;
  const Handle stored = own(H5Aopen(*owner, name, H5P_DEFAULT));
  return read_text(own(H5Aget_type(*stored)), own(H5Aget_space(*stored)),
                   [&](hid_t type, char* to) { return H5Aread(*stored, type, to); });
}

void File::add_group(const std::string& path) {
  const auto lock = enter();
  own(H5Gcreate2(*handle_, path.c_str(), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
}

void File::add_dataset(const std::string& path, const Shape& shape, DType type,
                       const void* values) {
  const auto lock = enter();
  const Handle stored =
      own(H5Dcreate2(*handle_, path.c_str(), native(type), *space_of(sizes_of(shape)), H5P_DEFAULT,
                     H5P_DEFAULT, H5P_DEFAULT));
  check(H5Dwrite(*stored, native(type), H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
}

void File::add_growing_dataset(const std::string& path, const Shape& batch, DType type) {
  constexpr int64_t kChunkValues = 1 << 18;
  const auto lock = enter();
  Sizes sizes = sizes_of(batch), most = sizes, chunk = sizes;
  sizes.at(0) = 0;
  most[0] = H5S_UNLIMITED;
  chunk[0] = std::clamp<int64_t>(kChunkValues * batch[0] / element_count(batch), 1, batch[0]);
  const Handle options = own(H5Pcreate(H5P_DATASET_CREATE));
  check(H5Pset_chunk(*options, static_cast<int>(chunk.size()), chunk.data()));
  own(H5Dcreate2(*handle_, path.c_str(), native(type), *space_of(sizes, most.data()), H5P_DEFAULT,
                 *options, H5P_DEFAULT));
}

void File::add_text(const std::string& path, const std::string& text) {
  const auto lock = enter();
  const Handle type = text_type(text);
  const Handle stored = own(H5Dcreate2(*handle_, path.c_str(), *type, *space_of({}), H5P_DEFAULT,
                                       H5P_DEFAULT, H5P_DEFAULT));
  check(H5Dwrite(*stored, *type, H5S_ALL, H5S_ALL, H5P_DEFAULT, text.c_str()));
}

void File::add_attribute(const std::string& path, const char* name, const std::string& text) {
  const auto lock = enter();
  const Handle type = text_type(text), owner = own(H5Oopen(*handle_, path.c_str(), H5P_DEFAULT));
  const Handle stored =
      own(H5Acreate2(*owner, name, *type, *space_of({}), H5P_DEFAULT, H5P_DEFAULT));
  check(H5Awrite(*stored, *type, text.c_str()));
}

void File::flush() {
  const auto lock = enter();
  check(H5Fflush(*handle_, H5F_SCOPE_LOCAL));
}

void File::save(const std::string& file) {
  const auto lock = enter();
  flush();
  std::string image(check(H5Fget_file_image(*handle_, nullptr, 0)), '\0');
  check(H5Fget_file_image(*handle_, image.data(), image.size()));
  write_file(file, image);
}

}  // namespace caffeine::io::hdf5
