#pragma once

#include <string>
#include <vector>

#include "caffeine/io.hpp"

// Weights and solver states in Caffe's HDF5 layout. Files appear whole or not at all.
namespace caffeine::io {

// Caffe stores a shared blob only with its first layer. In the others it comes back empty, or not
// at all if it is their last.
std::vector<LayerWeights> read_hdf5_weights(const std::string& file);
bool is_left_out(const BlobProto& blob);
SolverState read_hdf5_state(const std::string& file);

void write_hdf5(const NetParameter& weights, const std::string& file);
void write_hdf5(const SolverState& state, const std::string& file);

}  // namespace caffeine::io
