#include <glog/logging.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <filesystem>

#include "caffeine/io.hpp"
#include "cli/commands.hpp"
#include "core/require.hpp"
#include "io/files.hpp"
#include "io/hdf5.hpp"
#include "io/hdf5_snapshots.hpp"

namespace caffeine::tools {
namespace {

int report(const Arguments& arguments) {
  LOG(INFO) << "Wrote " << arguments[1];
  return 0;
}

int write_text(const google::protobuf::Message& message, const Arguments& arguments) {
  google::protobuf::TextFormat::Printer printer;
  printer.SetUseUtf8StringEscaping(true);
  std::string text;
  printer.PrintToString(message, &text);
  io::write_file(arguments[1], text);
  return report(arguments);
}

NetParameter read_model(const std::string& file) {
  NetParameter net;
  if (!io::hdf5::File::has_signature(file)) {
    ReadBinaryProto(file, net);
    require(net.layer_size() + net.layers_size() > 0, "{}: the file holds no layers", file);
    return DefineNet(std::move(net), file).param;
  }
  for (LayerWeights& stored : ReadWeights(file)) {
    require(std::ranges::none_of(stored.blobs, io::is_left_out),
            "{}: layer \"{}\" lacks a blob that it shares, so the file is of use only with its net",
            file, stored.name);
    LayerParameter& layer = *net.add_layer();
    layer.set_name(stored.name);
    for (BlobProto& blob : stored.blobs) *layer.add_blobs() = std::move(blob);
  }
  return net;
}

// A file that is neither is taken for what its name says, so that the error is to the point.
bool is_solver(const std::string& file) {
  const auto reads = [&](auto read) {
    try {
      read(file);
      return true;
    } catch (const Error&) {
      return false;
    }
  };
  const std::string name = std::filesystem::path(file).filename();
  return reads(ReadSolver) || (name.find("solver") != std::string::npos && !reads(ReadNet));
}

}  // namespace

int upgrade_net_text_program(const Arguments& arguments) {
  require_arguments(arguments, 2, 2, "IN OUT");
  return write_text(ReadNet(arguments[0]).param, arguments);
}

int upgrade_solver_program(const Arguments& arguments) {
  require_arguments(arguments, 2, 2, "IN OUT");
  return write_text(ReadSolver(arguments[0]), arguments);
}

int upgrade_net_binary_program(const Arguments& arguments) {
  require_arguments(arguments, 2, 2, "IN OUT");
  const NetParameter net = read_model(arguments[0]);
  arguments[1].ends_with(".h5") ? io::write_hdf5(net, arguments[1])
                                : WriteBinaryProto(net, arguments[1]);
  return report(arguments);
}

int upgrade_command(const Arguments& arguments) {
  require_arguments(arguments, 2, 2, "IN OUT");
  if (arguments[0].ends_with(".caffemodel") || arguments[0].ends_with(".h5")) {
    return upgrade_net_binary_program(arguments);
  }
  return is_solver(arguments[0]) ? upgrade_solver_program(arguments)
                                 : upgrade_net_text_program(arguments);
}

}  // namespace caffeine::tools
