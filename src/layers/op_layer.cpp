#include "layers/op_layer.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "ops/kernels/copy.hpp"
#include "ops/state.hpp"
#include "runtime/executor.hpp"

namespace caffeine {
namespace {

std::vector<int> indices(size_t count) {
  std::vector<int> all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

Tensor copy_of(Program& program, const Tensor& tensor) {
  Tensor copy = program.like(tensor);
  program.add(ops::Copy{tensor, {copy}});
  return copy;
}

}  // namespace

// The layer's programs for one set of Blobs and shapes.
class OpLayer::Alone {
 public:
  Alone(OpLayer& layer, const Blobs& bottom, const Blobs& top)
      : layer_(layer),
        signature_(signature_of(layer, bottom, top)),
        bottom_(bottom),
        top_(top),
        target_(Target::of(layer.execution())),
        stream_(target_.device),
        uses_(layer.uses(bottom, top)) {
    target_.tuned = false;
    forward_ = std::make_unique<Executor>(lower_forward(), stream_);
  }

  bool fits(const Blobs& bottom, const Blobs& top) const {
    const Execution& now = layer_.execution();
    return signature_ == signature_of(layer_, bottom, top) && now.device == target_.device &&
           now.precision == target_.precision;
  }

  void forward() {
    const ops::RandomState random{layer_.execution().seed.value_or(0), layer_.passes()};
    if (draws_) random_.set(random);
    forward_->run();
    const ops::Status status = status_.get();
    if (status.code == ops::Status::ok) return;
    status_.set({});
    throw Error(describe(status));
  }

  void backward(const std::vector<bool>& propagate_down) {
    std::vector<bool> wanted = propagate_down;
    for (int i = 0; i < std::ssize(layer_.blobs()); ++i)
      wanted.push_back(layer_.param_propagate_down(i));
    if (std::ranges::count(wanted, true) == 0) return;
    auto& executor = backward_[wanted];
    if (!executor) executor = std::make_unique<Executor>(lower_backward(propagate_down), stream_);
    executor->run();
  }

 private:
  using Signature = std::vector<std::pair<const Blob*, Shape>>;

  static Signature signature_of(const OpLayer& layer, const Blobs& bottom, const Blobs& top) {
    Signature signature;
    const auto add = [&](const Blob& blob) {
      require(blob.type() == layer.execution().blob_type(),
              "a Blob holds {}, but the layer computes in {}", to_string(blob.type()),
              to_string(layer.execution().blob_type()));
      signature.emplace_back(&blob, blob.shape());
    };
    for (const Blob* blob : bottom) add(*blob);
    for (const Blob* blob : top) add(*blob);
    for (const auto& blob : layer.blobs()) add(*blob);
    return signature;
  }

  Program lower_forward() {
    Program program(target_);
    ops::Lowering lowering(program, status_.blob(), random_.blob());
    std::vector<Tensor> inputs;
    for (const Blob* blob : bottom_) {
      const bool in_place = std::ranges::count(top_, blob) > 0;
      inputs.push_back(in_place ? copy_of(program, program.data_of(*blob))
                                : program.data_of(*blob));
    }
    for (const Use& use : uses_) {
      ops::Operands& operands = operands_.emplace_back();
      operands.has_backward = operands.wants_input_gradient = true;
      for (const int i : use.bottoms) operands.inputs.push_back(inputs[i]);
      for (const int i : use.tops) operands.outputs.push_back(program.data_of(*top_[i]));
      for (const auto& blob : layer_.blobs()) operands.params.push_back({program.data_of(*blob)});
      use.op->forward(lowering, operands);
    }
    lowering.finish_forward();
    draws_ = lowering.draws();
    // Which gradients will be wanted is not known yet, so all that could serve them is kept.
    for (const Step& step : program.steps()) {
      for (const Tensor& result : step.access.writes) program.persistent(result);
    }
    return program;
  }

  Program lower_backward(const std::vector<bool>& propagate_down) {
    Program program(target_);
    program.cursor.stage = Stage::backward;
    ops::Lowering lowering(program, status_.blob(), random_.blob());
    std::map<const Blob*, int> contributions;
    for (int i = 0; i < std::ssize(bottom_); ++i) {
      require(!propagate_down[i] || layer_.AllowForceBackward(i), "{} has no gradient",
              layer_.bottom_name(i));
      if (propagate_down[i]) ++contributions[bottom_[i]];
    }
    std::map<const Blob*, ops::Gradient> gradients;
    for (const auto& [blob, count] : contributions) {
      gradients.try_emplace(blob, program, program.diff_of(*blob), count,
                            ops::Sink{program.diff_of(*blob)});
    }
    for (size_t u = 0; u < uses_.size(); ++u) {
      const Use& use = uses_[u];
      ops::Operands operands = operands_[u];
      for (const int i : use.bottoms) {
        operands.input_gradients.push_back(propagate_down[i] ? &gradients.at(bottom_[i]) : nullptr);
      }
      for (int i = 0; i < std::ssize(operands.params); ++i) {
        operands.params[i].wants_gradient = layer_.param_propagate_down(i);
      }
      std::vector<ops::Gradient> seeds;
      for (const int i : use.tops) {
        const Tensor diff = program.diff_of(*top_[i]);
        seeds
            .emplace_back(program, diff, 1,
                          use.op->finishing(lowering, operands, static_cast<int>(seeds.size())))
            .add(gradients.contains(top_[i]) ? copy_of(program, diff) : diff);
      }
      for (ops::Gradient& seed : seeds) operands.output_gradients.push_back(&seed);
      use.op->backward(lowering, operands);
      for (size_t i = 0; i < operands.params.size(); ++i) {
        if (!operands.params[i].wants_gradient) continue;
        lowering.accumulate(operands.params[i].gradient, program.diff_of(*layer_.blobs()[i]));
      }
    }
    return program;
  }

  OpLayer& layer_;
  Signature signature_;
  Blobs bottom_;
  Blobs top_;
  Target target_;
  Stream stream_;
  std::vector<Use> uses_;
  std::vector<ops::Operands> operands_;
  ops::OnDevice<ops::Status> status_;
  ops::OnDevice<ops::RandomState> random_;
  bool draws_ = false;
  std::unique_ptr<Executor> forward_;
  std::map<std::vector<bool>, std::unique_ptr<Executor>> backward_;
};

OpLayer::OpLayer(const LayerParameter& param) : Layer(param) {}
OpLayer::~OpLayer() = default;

void OpLayer::Reshape(const Blobs& bottom, const Blobs& top) {
  for (int i = 0; i < std::ssize(bottom); ++i) {
    if (bottom[i]->count() > 0) continue;
    fail("{} is empty: its shape is {}", bottom_name(i), to_string(bottom[i]->shape()));
  }
  std::vector<Shape> before;
  for (const Blob* blob : bottom) before.push_back(blob->shape());
  infer_shapes(bottom, top);
  for (int i = 0; i < std::ssize(bottom); ++i) {
    require(bottom[i]->shape() == before[i],
            "on its own, the layer cannot work in place and change the shape");
  }
}

void OpLayer::infer_shapes(const Blobs& bottom, const Blobs& top) {
  for (Blob* blob : top) blob->ReshapeLike(*bottom[0]);
}

std::vector<OpLayer::Use> OpLayer::uses(const Blobs& bottom, const Blobs& top) const {
  std::vector<Use> all;
  if (pairwise()) {
    for (const int i : indices(bottom.size()))
      all.push_back({make_op({bottom[i]}, {top[i]}), {i}, {i}});
  } else if (const auto op = make_op(bottom, top)) {
    all.push_back({op, indices(bottom.size()), indices(top.size())});
  }
  return all;
}

std::string OpLayer::bottom_name(int index) const {
  return index < layer_param_.bottom_size()
             ? fmt::format("bottom \"{}\"", layer_param_.bottom(index))
             : fmt::format("bottom {}", index);
}

void OpLayer::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  if (!alone_ || !alone_->fits(bottom, top)) alone_ = std::make_unique<Alone>(*this, bottom, top);
  alone_->forward();
}

void OpLayer::Backward_cpu(const Blobs& top, const std::vector<bool>& propagate_down,
                           const Blobs& bottom) {
  require(alone_ && alone_->fits(bottom, top),
          "Backward needs a Forward over the same Blobs first");
  alone_->backward(propagate_down);
}

}  // namespace caffeine
