#include "net/graph/graph.hpp"

#ifdef CAFFEINE_WITH_CUDA
#include "ops/cuda/depthwise/normalized_op.hpp"

namespace caffeine::graph {
namespace {

// Whether the value need not exist, since only one node reads it.
bool is_private(const Graph& graph, int value, const std::vector<std::vector<int>>& consumers) {
  const Value& between = graph.values[value];
  return consumers[value].size() == 1 && !between.exposed() && between.diff_target == nullptr;
}

const ops::NormalizeOp* as_batch_normalisation(const Node& node) {
  const auto* op = node.as<ops::NormalizeOp>();
  return op != nullptr && op->wants_moments() && op->per_channel() ? op : nullptr;
}

// A value may end up as a slice of any other.
int64_t most_padded_elements(const Graph& graph) {
  int64_t most = 0;
  for (const Value& value : graph.values) {
    const Tensor padded = make_tensor(value.shape, {DType::f32, Layout::channels_last});
    most = std::max(most, padded.span());
  }
  return most;
}

// The normalisation that makes a node's input. It must follow a convolution, or its own input,
// which may be far from 0, would now be rounded to 16 bits.
Node* normalisation_before(Graph& graph, const Node& node, const std::vector<int>& producers,
                           const std::vector<std::vector<int>>& consumers) {
  const int input = node.inputs[0].value;
  if (producers[input] < 0 || !is_private(graph, input, consumers)) return nullptr;
  Node& before = graph.nodes[producers[input]];
  if (as_batch_normalisation(before) == nullptr || before.inputs.size() != 1) return nullptr;
  const int source = producers[before.inputs[0].value];
  return source >= 0 && graph.nodes[source].op->style() == ops::Op::Style::convolution ? &before
                                                                                       : nullptr;
}

}  // namespace

void fuse_normalized_depthwise(Graph& graph, const Target& target) {
  const std::vector<int> producers = graph.producers();
  const std::vector<std::vector<int>> consumers = graph.consumers();
  const int64_t largest = most_padded_elements(graph);
  for (Node& node : graph.nodes) {
    const auto* convolution = node.as<ops::ConvOp>();
    if (convolution == nullptr || !ops::NormalizedDepthwiseOp::takes(*convolution, largest, target))
      continue;
    // The backward kernel always makes both gradients.
    if (!node.inputs[0].propagates || !node.params[0].wants_gradient) continue;
    const int z = node.outputs[0];
    if (!is_private(graph, z, consumers) || element_count(graph.values[z].shape) == 0) continue;
    Node& next = graph.nodes[consumers[z][0]];
    const ops::NormalizeOp* after = as_batch_normalisation(next);
    if (after == nullptr || next.inputs[0].value != z || !next.inputs[0].propagates) continue;
    if (next.inputs.size() > 1 && after->second != ops::NormalizeOp::Second::addend) continue;

    Node* before = normalisation_before(graph, node, producers, consumers);
    const auto op = std::make_shared<ops::NormalizedDepthwiseOp>(
        before != nullptr ? std::optional(*before->as<ops::NormalizeOp>()) : std::nullopt,
        before != nullptr ? before->params.size() : 0, convolution->geometry(), *after);
    if (before != nullptr) {
      graph.values[before->outputs[0]].has_gradient = false;
      merge(*before, node, 0);
    }
    graph.values[z].has_gradient = false;
    node.op = op;
    merge(node, next, 0);
  }
  graph.compact();
}

}  // namespace caffeine::graph
#else
void caffeine::graph::fuse_normalized_depthwise(Graph& /*graph*/, const Target& /*target*/) {}
#endif
