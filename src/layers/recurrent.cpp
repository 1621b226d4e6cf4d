// LSTM, RNN and LSTMUnit.
#include "layers/recurrent.hpp"

#include <glog/logging.h>

#include "ops/recurrent.hpp"

namespace caffeine {
namespace {

constexpr int kLstmGates = 4;

void require_shape(const std::string& name, const Blob& blob, const Shape& expected,
                   const char* meaning) {
  if (blob.shape() == expected) return;
  fail("{} has shape {}; expected {} ({})", name, to_string(blob.shape()), to_string(expected),
       meaning);
}

class LstmUnitLayer : public OpLayer {
 public:
  using OpLayer::OpLayer;
  Arity arity() const override { return {3, 3, 2, 2}; }
  bool AllowForceBackward(int bottom) const override { return bottom != 2; }

 private:
  void infer_shapes(const Blobs& bottom, const Blobs& top) override {
    const Shape& c = bottom[0]->shape();
    require(c.size() == 3 && c[0] == 1, "{} has shape {}; expected 1 x sequences x units",
            bottom_name(0), to_string(c));
    require_shape(bottom_name(1), *bottom[1], {1, c[1], kLstmGates * c[2]}, "four gates a unit");
    require_shape(bottom_name(2), *bottom[2], {1, c[1]}, "one value a sequence");
    for (Blob* blob : top) blob->ReshapeLike(*bottom[0]);
  }
  std::shared_ptr<ops::Op> make_op(const Blobs& /*bottom*/, const Blobs& /*top*/) const override {
    return std::make_shared<ops::LstmUnitOp>();
  }
};

CAFFEINE_REGISTER_LAYER("LSTM", RecurrentLayer);
CAFFEINE_REGISTER_LAYER("RNN", RecurrentLayer);
CAFFEINE_REGISTER_LAYER("LSTMUnit", LstmUnitLayer);

}  // namespace

RecurrentLayer::RecurrentLayer(const LayerParameter& param)
    : OpLayer(param),
      lstm_(param.type() == "LSTM"),
      states_(lstm_ ? 2 : 1),
      exposed_(param.recurrent_param().expose_hidden() ? static_cast<int>(states_.size()) : 0) {
  if (exposed_ > 0) return;
  for (Blob& state : states_) carried_.push_back(&state);
}

Layer::Arity RecurrentLayer::arity() const {
  return {2 + exposed_, 3 + exposed_, 1 + exposed_, 1 + exposed_};
}

void RecurrentLayer::require_sequence(const Blobs& bottom) const {
  const Shape& x = bottom[0]->shape();
  require(x.size() >= 2, "{} has shape {}; expected steps x sequences x ...", bottom_name(0),
          to_string(x));
  require_shape(bottom_name(1), *bottom[1], {x[0], x[1]}, "steps x sequences");
  if (has_static_ && (bottom[2]->num_axes() == 0 || bottom[2]->shape(0) != x[1])) {
    fail("{} has shape {}; expected one item for each of the {} sequences", bottom_name(2),
         to_string(bottom[2]->shape()), x[1]);
  }
}

void RecurrentLayer::LayerSetUp(const Blobs& bottom, const Blobs& /*top*/) {
  const caffe::RecurrentParameter& param = layer_param_.recurrent_param();
  const int64_t units = param.num_output();
  require(units > 0, "num_output is 0; expected at least 1");
  LOG_IF(WARNING, param.debug_info()) << layer_param_.name() << ": debug_info has no effect";
  has_static_ = std::ssize(bottom) == 3 + exposed_;
  require_sequence(bottom);
  const int64_t gates = lstm_ ? kLstmGates * units : units;
  AddParameter({gates, bottom[0]->count(2)}, param.weight_filler());
  AddParameter({gates}, param.bias_filler());
  if (has_static_) AddParameter({gates, bottom[2]->count(1)}, param.weight_filler());
  AddParameter({gates, units}, param.weight_filler());
  if (!lstm_) {
    AddParameter({units, units}, param.weight_filler());
    AddParameter({units}, param.bias_filler());
  }
  for (Blob& state : states_) state = Blob({0}, execution().blob_type(), execution().device);
}

void RecurrentLayer::infer_shapes(const Blobs& bottom, const Blobs& top) {
  require_sequence(bottom);
  const auto require_width = [&](int input, int first_axis) {
    const int64_t found = bottom[input]->count(first_axis);
    const int64_t expected = blobs_[input]->shape(1);
    require(found == expected, "{} has {} values an item, but the weights are for {}",
            bottom_name(input), found, expected);
  };
  require_width(0, 2);
  if (has_static_) require_width(2, 1);
  const Shape state{1, bottom[0]->shape(1), layer_param_.recurrent_param().num_output()};
  for (int i = 0; i < exposed_; ++i) {
    const int first = static_cast<int>(bottom.size()) - exposed_ + i;
    require_shape(bottom_name(first), *bottom[first], state, "1 x sequences x num_output");
    top[1 + i]->Reshape(state);
  }
  for (Blob* blob : carried_) {
    if (blob->shape() == state) continue;
    blob->Reshape(state);  // other sequences, which have no past
    blob->set_data_values(std::vector<double>(blob->count()));
  }
  top[0]->Reshape({bottom[0]->shape(0), state[1], state[2]});
}

std::shared_ptr<ops::Op> RecurrentLayer::make_op(const Blobs& /*bottom*/,
                                                 const Blobs& /*top*/) const {
  return std::make_shared<ops::RecurrentOp>(lstm_, has_static_, carried_);
}

}  // namespace caffeine
