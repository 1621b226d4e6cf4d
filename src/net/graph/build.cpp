#include <algorithm>
#include <numeric>

#include "layers/op_layer.hpp"
#include "net/graph/custom_op.hpp"
#include "net/graph/graph.hpp"
#include "ops/filter.hpp"

namespace caffeine::graph {
namespace {

std::vector<Value> values_of(const Model& model) {
  std::vector<Value> values;
  for (int id = 0; id < std::ssize(model.values); ++id) {
    const Model::Value& source = model.values[id];
    Value& value = values.emplace_back(Value{"(loss)", source.blob->shape(), source.loss_weight});
    if (source.name < 0) {
      value.data_target = source.blob.get();
      continue;
    }
    const Model::Name& name = model.names[source.name];
    const Blob* blob = model.blobs[source.name].get();
    value.name = model.blob_names[source.name];
    if (source.empty) continue;
    if (name.is_input && id == name.first) {
      value.data_source = blob;
      value.source_overwritten = id != name.last;
    } else if (name.kept && id == name.last) {
      value.data_target = blob;
    }
    if (model.force_backward && !source.consumed && source.loss_weight == 0)
      value.diff_source = blob;
    if (name.kept && id == name.first && source.consumed && blob->shape() == value.shape)
      value.diff_target = blob;
  }
  // A pass that is repeated for a Filter needs the same batch again.
  for (const Model::Entry& entry : model.entries) {
    if (model.filters.empty() || !entry.bottoms.empty()) continue;
    for (const int top : entry.tops) {
      if (values[top].data_source == nullptr && values[top].data_target == nullptr)
        values[top].data_target = model.values[top].blob.get();
    }
  }
  return values;
}

std::vector<OpLayer::Use> uses_of(const Model& model, int layer) {
  const Model::Entry& entry = model.entries[layer];
  const auto* built_in = dynamic_cast<const OpLayer*>(model.layers[layer].get());
  if (built_in != nullptr && (!entry.idle || entry.bottoms.empty())) {
    return at(entry.location, [&] { return built_in->uses(entry.bottom_blobs, entry.top_blobs); });
  }
  std::shared_ptr<ops::Op> op = std::make_shared<ops::IdleOp>();
  if (!entry.idle) op = std::make_shared<CustomOp>(*model.layers[layer], entry);
  OpLayer::Use use{op, std::vector<int>(entry.bottoms.size()), std::vector<int>(entry.tops.size())};
  std::iota(use.bottoms.begin(), use.bottoms.end(), 0);
  std::iota(use.tops.begin(), use.tops.end(), 0);
  return {use};
}

// Front to back: an edge could carry a gradient if a parameter lies before it, or the prototxt says
// so.
void add_nodes(Graph& graph, const Model& model, std::vector<bool>& passes_gradient) {
  std::vector<bool> after_parameters(graph.values.size());
  for (int index = 0; index < std::ssize(model.layers); ++index) {
    const Layer& layer = *model.layers[index];
    const Model::Entry& entry = model.entries[index];
    const auto& chosen = layer.layer_param().propagate_down();
    for (const OpLayer::Use& use : uses_of(model, index)) {
      Node& node = graph.nodes.emplace_back(Node{use.op, {index}});
      for (const int i : use.bottoms) {
        const bool wanted = (chosen.empty() ? after_parameters[entry.bottoms[i]] : chosen[i]) ||
                            (model.force_backward && layer.AllowForceBackward(i));
        node.inputs.push_back({entry.bottoms[i], wanted && use.op->differentiable(static_cast<int>(
                                                               node.inputs.size()))});
      }
      for (int i = 0; i < std::ssize(entry.params); ++i) {
        node.params.push_back(
            {entry.params[i], entry.param_blobs[i]->shape(), layer.param_propagate_down(i)});
      }
      node.has_backward = std::ranges::any_of(node.inputs, &Edge::propagates) ||
                          std::ranges::any_of(node.params, &ParamUse::wants_gradient);
      for (const int i : use.tops) {
        node.outputs.push_back(entry.tops[i]);
        passes_gradient[entry.tops[i]] = layer.top_has_gradient(i);
        after_parameters[entry.tops[i]] = node.has_backward && layer.top_has_gradient(i);
      }
    }
  }
}

// Back to front: only what a loss or a forced output reaches does.
void prune_gradients(Graph& graph, const std::vector<bool>& passes_gradient, bool with_backward) {
  for (Value& value : graph.values) value.has_gradient = with_backward && value.seeded();
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    node->has_backward = node->has_backward && std::ranges::any_of(node->outputs, [&](int output) {
                           return graph.values[output].has_gradient && passes_gradient[output];
                         });
    for (Edge& input : node->inputs) {
      input.propagates = input.propagates && node->has_backward;
      if (input.propagates) graph.values[input.value].has_gradient = true;
    }
    for (ParamUse& param : node->params)
      param.wants_gradient = param.wants_gradient && node->has_backward;
  }
  for (Value& value : graph.values) {
    if (!value.has_gradient) value.diff_source = value.diff_target = nullptr;
  }
}

}  // namespace

Graph build(const Model& model, bool with_backward) {
  Graph graph{values_of(model)};
  std::vector<bool> passes_gradient(graph.values.size());
  add_nodes(graph, model, passes_gradient);
  prune_gradients(graph, passes_gradient, with_backward);
  return graph;
}

}  // namespace caffeine::graph
