#include "net/plan/lower.hpp"

#include <algorithm>
#include <optional>

#include "core/require.hpp"
#include "net/graph/custom_op.hpp"
#include "ops/elementwise.hpp"
#include "ops/kernels/copy.hpp"
#include "ops/kernels/pass.hpp"
#include "ops/kernels/weights.hpp"

namespace caffeine {
namespace {

using graph::Node;
using graph::Value;

class Lowerer {
 public:
  Lowerer(const Model& model, const graph::Graph& graph, const Target& target, const Blob& status,
          const Blob& random, UpdateHook* update)
      : model_(model),
        graph_(graph),
        update_(update),
        producers_(graph.producers()),
        consumers_(graph.consumers()),
        program_(target),
        lowering_(program_, status, random),
        tensors_(graph.values.size()),
        operands_(graph.nodes.size()),
        gradients_(graph.values.size()),
        learnables_(model.learnables.size()) {
    via_diffs_ = update == nullptr || update->needs_diffs() ||
                 std::ranges::any_of(graph.nodes, [](const Node& node) {
                   return node.as<graph::CustomOp>() != nullptr && !node.params.empty();
                 });
    program_.backward_repeats = update == nullptr;
  }

  Lowered run() {
    bind_parameters();
    bind_inputs();
    find_wanted_moments();
    for_nodes(0, 1, &Lowerer::forward);
    total_loss();
    lowering_.finish_forward();

    program_.cursor.stage = Stage::backward;
    if (update_ != nullptr) {
      loss_scale_ = update_->loss_scale(program_);
      update_->after_forward(lowering_, via_diffs_);
    }
    start_gradients();
    for_nodes(static_cast<int>(graph_.nodes.size()) - 1, -1, &Lowerer::backward);
    for (int id = 0; id < std::ssize(graph_.values); ++id) {
      if (producers_[id] < 0) export_gradient(id);
    }
    std::vector<Tensor> maintained = finish_update();
    return {std::move(program_), std::move(maintained), via_diffs_};
  }

 private:
  struct Learnable {
    Tensor weights;
    bool trained = false;  // by this program, and not yet handed to its update
    int gradients_left = 0;
    Tensor total;  // of a shared parameter's gradients
  };

  void for_nodes(int first, int step, void (Lowerer::*action)(int)) {
    for (int index = first; index >= 0 && index < std::ssize(graph_.nodes); index += step) {
      program_.cursor.layer = graph_.nodes[index].layers[0];
      at(model_.entries[program_.cursor.layer].location, [&] { (this->*action)(index); });
    }
    program_.cursor.layer = -1;
  }

  void bind_parameters() {
    for (const Node& node : graph_.nodes) {
      for (const graph::ParamUse& use : node.params)
        learnables_[use.learnable].gradients_left += use.wants_gradient ? 1 : 0;
    }
    for (size_t i = 0; i < learnables_.size(); ++i) {
      Learnable& each = learnables_[i];
      each.weights = program_.data_of(*model_.learnables[i]);
      each.trained = update_ != nullptr && (model_.lr_mults[i] != 0 || each.gradients_left > 0);
      each.weights.buffer->constant = !each.trained;
    }
  }

  void bind_inputs() {
    for (size_t id = 0; id < graph_.values.size(); ++id) {
      const Value& value = graph_.values[id];
      if (value.data_source == nullptr) continue;
      tensors_[id] = program_.data_of(*value.data_source);
      if (value.source_overwritten) {
        const Tensor source = std::exchange(tensors_[id], program_.like(tensors_[id]));
        program_.add(ops::Copy{source, {tensors_[id]}});
      } else {
        tensors_[id].buffer->constant = model_.options.constant_inputs;
      }
    }
  }

  const Tensor& tensor_of(int id) {
    const Value& value = graph_.values[id];
    Tensor& tensor = tensors_[id];
    if (tensor) return tensor;
    if (value.parent >= 0)
      return tensor = tensor_of(value.parent).slice(value.first_channel, value.shape[1]);
    const bool in_blob = value.data_target != nullptr && value.format.layout == Layout::planar;
    return tensor = in_blob ? program_.data_of(*value.data_target)
                            : program_.temporary(value.shape, value.format);
  }

  bool any_reader(int id, bool (ops::Op::*wants)() const) const {
    return program_.target().tuned && std::ranges::any_of(consumers_[id], [&](int consumer) {
             const Node& node = graph_.nodes[consumer];
             return (*node.op.*wants)() && node.inputs[0].value == id;
           });
  }

  void find_wanted_moments() {
    moments_wanted_.resize(graph_.values.size());
    if (!program_.target().tuned) return;
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      if (node->op->wants_moments()) moments_wanted_[node->inputs[0].value] = true;
      if (node->as<ops::ConcatOp>() == nullptr || !node->op->makes_moments() ||
          !moments_wanted_[node->outputs[0]])
        continue;
      for (const graph::Edge& input : node->inputs) moments_wanted_[input.value] = true;
    }
  }

  void forward(int index) {
    const Node& node = graph_.nodes[index];
    ops::Operands& operands = operands_[index];
    for (const graph::Edge& input : node.inputs) {
      const int producer = producers_[input.value];
      operands.inputs.push_back(tensor_of(input.value));
      operands.input_moments.push_back(producer < 0 ? Tensor{}
                                                    : operands_[producer].output_moments);
    }
    for (const int output : node.outputs) operands.outputs.push_back(tensor_of(output));
    for (const graph::ParamUse& use : node.params) {
      operands.params.push_back(
          {learnables_[use.learnable].weights.reshaped(use.shape), use.wants_gradient});
    }
    operands.has_backward = node.has_backward;
    operands.wants_input_gradient = !node.inputs.empty() && node.inputs[0].propagates;
    if (const int producer = node.inputs.empty() ? -1 : producers_[node.inputs[0].value];
        producer >= 0) {
      operands.input_sums = operands_[producer].output_sums;
      operands.input_rectified = graph_.nodes[producer].op->rectifies();
    }
    if (node.op->makes_moments() && moments_wanted_[node.outputs[0]]) {
      operands.output_moments = ops::make_sums(program_, 3, operands.outputs[0].channels());
    }
    if (node.op->makes_sums() && any_reader(node.outputs[0], &ops::Op::wants_sums)) {
      operands.output_sums = ops::make_sums(program_, 1, operands.outputs[0].channels());
    }
    node.op->forward(lowering_, operands);
    for (const int output : node.outputs) {
      const Blob* target = graph_.values[output].data_target;
      if (target == nullptr || !tensors_[output].channels_last()) continue;
      program_.add(ops::Copy{tensors_[output], {program_.data_of(*target)}});
    }
  }

  void total_loss() {
    ops::TotalLoss total{.status = lowering_.status()};
    for (size_t id = 0; id < graph_.values.size(); ++id) {
      if (graph_.values[id].loss_weight == 0) continue;
      if (total.terms.size() == ops::TotalLoss::kMostTerms) {
        program_.add(std::exchange(total, {.status = total.status, .continues = true}));
      }
      total.terms.push_back(ops::sum_of_all(
          program_, ops::converted(program_, tensors_[id], program_.target().planar())));
      total.weights.push_back(graph_.values[id].loss_weight);
    }
    if (!total.terms.empty()) program_.add(total);
  }

  void start_gradient(int id, ops::Sink finishing) {
    const Value& value = graph_.values[id];
    int contributions = value.seeded() ? 1 : 0;
    std::vector<int> readers = consumers_[id];
    readers.erase(std::unique(readers.begin(), readers.end()), readers.end());
    for (const int reader : readers) {
      for (const graph::Edge& edge : graph_.nodes[reader].inputs)
        contributions += edge.value == id && edge.propagates ? 1 : 0;
    }
    if (value.diff_target != nullptr) finishing.mask_is_optional = false;
    ops::Gradient& gradient =
        gradients_[id].emplace(program_, tensors_[id], std::max(contributions, 1), finishing);
    if (value.diff_source != nullptr) {
      program_.add(ops::Copy{program_.diff_of(*value.diff_source), gradient.sink()});
    } else if (value.loss_weight != 0 || contributions == 0) {
      const Tensor seed = program_.like(tensors_[id]);
      program_.add(ops::FillConstant{seed, value.loss_weight, loss_scale_});
      gradient.add(seed);
    }
  }

  void start_gradients() {
    for (int id = 0; id < std::ssize(graph_.values); ++id) {
      if (producers_[id] < 0 && graph_.values[id].has_gradient) start_gradient(id, {});
    }
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      const Node& node = graph_.nodes[index];
      ops::Operands& operands = operands_[index];
      for (const graph::Edge& input : node.inputs) {
        operands.input_gradients.push_back(input.propagates ? &*gradients_[input.value] : nullptr);
      }
      for (int i = 0; i < std::ssize(node.outputs); ++i) {
        const int output = node.outputs[i];
        if (!node.has_backward && !graph_.values[output].has_gradient) continue;
        start_gradient(
            output, node.has_backward ? node.op->finishing(lowering_, operands, i) : ops::Sink{});
        operands.output_gradients.push_back(&*gradients_[output]);
      }
    }
  }

  void export_gradient(int id) {
    const Blob* target = graph_.values[id].diff_target;
    if (target == nullptr) return;
    const ops::OffCriticalPath scope(program_);
    program_.add(ops::Copy{.from = gradients_[id]->total(),
                           .to = {program_.diff_of(*target)},
                           .divisor = loss_scale_});
  }

  void backward(int index) {
    const Node& node = graph_.nodes[index];
    for (const int output : node.outputs) export_gradient(output);
    if (!node.has_backward) return;
    node.op->backward(lowering_, operands_[index]);
    for (size_t i = 0; i < node.params.size(); ++i) {
      if (node.params[i].wants_gradient)
        deliver(node.params[i].learnable, operands_[index].params[i].gradient);
    }
  }

  void deliver(int index, ops::PackedWeights gradient) {
    Learnable& each = learnables_[index];
    const bool last = --each.gradients_left == 0;
    if (via_diffs_) {
      if (gradient.tensor)
        lowering_.accumulate(gradient, program_.diff_of(*model_.learnables[index]));
      return;
    }
    if (!last || each.total) {
      const bool adds = static_cast<bool>(each.total);
      if (!adds) each.total = program_.like(each.weights);
      program_.add(ops::UnpackWeights{gradient.tensor, gradient.packing, each.total, adds});
      gradient = {each.total};
    }
    if (!last) return;
    each.trained = false;
    update_->take(lowering_, index, each.weights, gradient);
  }

  std::vector<Tensor> finish_update() {
    std::vector<Tensor> maintained;
    if (update_ == nullptr) return maintained;
    for (int i = 0; i < std::ssize(learnables_); ++i) {
      const Learnable& each = learnables_[i];
      if (lowering_.maintained_copy(each.weights).tensor) maintained.push_back(each.weights);
      if (!each.trained) continue;
      update_->take(lowering_, i, each.weights,
                    {via_diffs_ ? program_.diff_of(*model_.learnables[i]) : Tensor{}});
    }
    update_->finish(lowering_);
    return maintained;
  }

  const Model& model_;
  const graph::Graph& graph_;
  UpdateHook* update_;
  bool via_diffs_;
  std::vector<int> producers_;
  std::vector<std::vector<int>> consumers_;
  Program program_;
  ops::Lowering lowering_;
  Tensor loss_scale_;
  std::vector<bool> moments_wanted_;
  std::vector<Tensor> tensors_;
  std::vector<ops::Operands> operands_;
  std::vector<std::optional<ops::Gradient>> gradients_;
  std::vector<Learnable> learnables_;
};

}  // namespace

Lowered lower(const Model& model, const graph::Graph& graph, const Target& target,
              const Blob& status, const Blob& random, UpdateHook* update) {
  return Lowerer(model, graph, target, status, random, update).run();
}

}  // namespace caffeine
