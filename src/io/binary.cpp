// Weights, solver states and means: messages in Protocol Buffers' binary form.
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <climits>

#include "caffeine/io.hpp"
#include "core/allocator.hpp"
#include "core/require.hpp"
#include "io/files.hpp"
#include "io/hdf5.hpp"
#include "io/hdf5_snapshots.hpp"
#include "io/old_layers.hpp"
#include "io/printable.hpp"

namespace caffeine {
namespace {

namespace pb = google::protobuf;

constexpr size_t kMaxMessageBytes = INT_MAX;  // the format's own limit

bool starts_as_text(std::string_view bytes) {
  return std::ranges::all_of(bytes.substr(0, 256), [](unsigned char byte) {
    return std::isprint(byte) || std::isspace(byte);
  });
}

// Whether the outermost fields are well formed until one runs past the end.
bool ends_inside_a_field(std::string_view bytes) {
  constexpr uint32_t kVarint = 0, kFixed64 = 1, kLengthDelimited = 2, kFixed32 = 5;
  const int size = static_cast<int>(bytes.size());
  pb::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()), size);
  const auto remaining = [&] { return static_cast<uint64_t>(size - input.CurrentPosition()); };
  while (remaining() > 0) {
    uint64_t tag = 0, value = 0;
    if (!input.ReadVarint64(&tag)) return remaining() == 0;
    const uint32_t wire_type = tag & 7;
    if (wire_type == kVarint || wire_type == kLengthDelimited) {
      if (!input.ReadVarint64(&value)) return remaining() == 0;
    } else if (wire_type == kFixed64 || wire_type == kFixed32) {
      value = wire_type == kFixed64 ? 8 : 4;
    } else {
      return false;
    }
    if (wire_type == kVarint) continue;
    if (value > remaining()) return true;
    input.Skip(static_cast<int>(value));
  }
  return false;
}

// One kind of message often parses as another, leaving known field numbers with the wrong type.
bool has_misfit_fields(const pb::Message& message) {
  const pb::UnknownFieldSet& unknown = message.GetReflection()->GetUnknownFields(message);
  for (int i = 0; i < unknown.field_count(); ++i) {
    const auto* field = message.GetDescriptor()->FindFieldByNumber(unknown.field(i).number());
    if (field && !field->enum_type()) return true;
  }
  return false;
}

void read_message(const std::string& file, pb::Message& message, const std::string& expected) {
  require(!io::hdf5::File::has_signature(file), "{}: this is an HDF5 file; expected {}", file,
          expected);
  const std::string bytes = io::read_file(file, kMaxMessageBytes);
  const bool parsed = message.ParsePartialFromString(bytes) && message.IsInitialized();
  if (parsed && !has_misfit_fields(message)) return;
  require(!starts_as_text(bytes), "{}: found text that starts \"{}\"; expected {}", file,
          io::printable(bytes, 40), expected);
  require(!ends_inside_a_field(bytes),
          "{}: the file is truncated: it ends in the middle of a field, after {} bytes", file,
          bytes.size());
  fail("{}: the file is damaged or of another kind; expected {}", file, expected);
}

template <class Layer>
LayerWeights take_weights(Layer& layer, std::string type) {
  auto& blobs = *layer.mutable_blobs();
  return {layer.name(),
          std::move(type),
          {std::make_move_iterator(blobs.begin()), std::make_move_iterator(blobs.end())}};
}

}  // namespace

void ReadBinaryProto(const std::string& file, pb::Message& message) {
  read_message(file, message, "a binary " + message.GetDescriptor()->name());
}

std::vector<LayerWeights> ReadWeights(const std::string& file) {
  if (io::hdf5::File::has_signature(file)) return io::read_hdf5_weights(file);
  const std::string expected = "binary weights (a .caffemodel)";
  caffe::StoredNet net;
  read_message(file, net, expected);
  std::vector<LayerWeights> layers;
  for (caffe::StoredNet::V1Layer& old : *net.mutable_layers()) {
    layers.push_back(old.has_layer()
                         ? take_weights(*old.mutable_layer(), io::type_from_v0(old.layer().type()))
                         : take_weights(old, io::type_from_v1(old.type())));
  }
  for (caffe::StoredNet::Layer& layer : *net.mutable_layer()) {
    layers.push_back(take_weights(layer, layer.type()));
  }
  require(!layers.empty(), "{}: the file holds no layers; expected {}", file, expected);
  return layers;
}

void WriteBinaryProto(const pb::Message& message, const std::string& file) {
  const size_t size = message.ByteSizeLong();
  require(size <= kMaxMessageBytes, "{}: cannot write {}: a binary proto must be under 2 GiB", file,
          describe_bytes(size));
  io::NewFile written(file);
  pb::io::FileOutputStream output(written.descriptor(), 1 << 20);
  if (!message.SerializePartialToZeroCopyStream(&output) || !output.Flush()) {
    io::fail_system(file, "write", output.GetErrno() != 0 ? output.GetErrno() : EIO);
  }
  written.finish();
}

}  // namespace caffeine
