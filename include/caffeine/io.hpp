#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "caffeine/proto.hpp"

namespace caffeine {

// A net in today's syntax, and where it came from, so that errors can point into the user's file.
struct NetDefinition {
  NetParameter param;
  std::string file;        // empty if there was none
  std::vector<int> lines;  // of each param.layer(i), from 1; empty or 0 where unknown
};

// All of these upgrade old syntax: V0 and V1 layers, top-level inputs, transform fields inside
// data_param, and the solver_type enum.
NetDefinition ReadNet(const std::string& file);
NetDefinition ParseNet(std::string_view text, const std::string& file = "");
NetDefinition DefineNet(NetParameter param, const std::string& file = "");
SolverParameter ReadSolver(const std::string& file);
SolverParameter ParseSolver(std::string_view text, const std::string& file = "");
LayerParameter ParseLayer(std::string_view text);

struct LayerWeights {
  std::string name;
  std::string type;
  std::vector<BlobProto> blobs;
};

// Every layer of a .caffemodel of any version or fork, in file order.
std::vector<LayerWeights> ReadWeights(const std::string& file);

void ReadBinaryProto(const std::string& file, google::protobuf::Message& message);
// The file appears whole or not at all; on failure, an older file of that name is untouched.
void WriteBinaryProto(const google::protobuf::Message& message, const std::string& file);

}  // namespace caffeine
