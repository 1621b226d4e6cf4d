#pragma once

#include <glog/logging.h>

#include "caffeine/proto.hpp"
#include "core/require.hpp"

namespace caffeine {

inline void refuse_label_smoothing(const LayerParameter& param) {
  require(param.loss_param().label_smoothing() == 0, "label_smoothing is for SoftmaxWithLoss only");
}

// For the losses that, as in Caffe, count every item and divide by the batch size.
inline void check_unused_loss_param(const LayerParameter& param) {
  refuse_label_smoothing(param);
  LOG_IF(WARNING, param.has_loss_param())
      << "layer \"" << param.name() << "\" (" << param.type()
      << "): loss_param has no effect; this loss counts every item and divides by the batch size";
}

}  // namespace caffeine
