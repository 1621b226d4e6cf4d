#pragma once

#include "caffeine/caffeine.pb.h"

// The schema keeps Caffe's package name; these are the messages that the API names.
namespace caffeine {

using caffe::BlobProto;
using caffe::Datum;
using caffe::FillerParameter;
using caffe::LayerParameter;
using caffe::NetParameter;
using caffe::Phase;
using caffe::SolverParameter;
using caffe::SolverState;
using caffe::TEST;
using caffe::TRAIN;

}  // namespace caffeine
