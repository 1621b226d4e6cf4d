#pragma once

#include <string>

#include "caffeine/proto.hpp"

// The two syntaxes that came before `layer`: V1 is `layers { type: CONVOLUTION }`, and V0 is
// `layers { layer { type: "conv" } }`.
namespace caffeine::io {

// Today's name for an old layer type; empty if it is unknown.
std::string type_from_v1(int type);
std::string type_from_v0(const std::string& type);

// A V0 padding layer is no layer today: fold_padding() moves its work into the layers that read it.
bool is_padding(const caffe::V1LayerParameter& layer);
void fold_padding(const caffe::V1LayerParameter& padding, int bottom,
                  caffe::V1LayerParameter& reader);

LayerParameter from_old_layer(const caffe::V1LayerParameter& old);

// Moves scale, mean_file, crop_size and mirror from a data layer's own parameters to
// transform_param, keeping what is there already unless `overwrite`. Returns whether there were
// any.
bool move_transform_fields(LayerParameter& layer, bool overwrite);

}  // namespace caffeine::io
