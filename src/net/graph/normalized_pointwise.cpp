#include "ops/conv/normalized_pointwise.hpp"

#include <map>

#include "net/graph/graph.hpp"
#include "ops/conv/convolution.hpp"
#include "ops/pool.hpp"

namespace caffeine::graph {
namespace {

// The batch normalisation that alone reads a plain 1x1 convolution, if merging the two pays.
Node* partner_of(Graph& graph, const Node& node, const std::vector<std::vector<int>>& consumers,
                 const Target& target) {
  const auto* op = node.as<ops::ConvOp>();
  if (op == nullptr || !op->one_by_one() || op->relu || op->adds || !op->folded.empty())
    return nullptr;
  const int output = node.outputs[0];
  const Value& between = graph.values[output];
  if (consumers[output].size() != 1 || between.exposed() || between.diff_target != nullptr)
    return nullptr;
  Node& next = graph.nodes[consumers[output][0]];
  if (next.as<ops::NormalizeOp>() == nullptr || !next.op->wants_moments() ||
      next.inputs[0].value != output)
    return nullptr;
  // A depthwise convolution takes the normalisation into its own kernels, which does as well.
  const std::vector<int>& readers = consumers[next.outputs[0]];
  const auto* reader = readers.size() == 1 ? graph.nodes[readers[0]].as<ops::ConvOp>() : nullptr;
  const bool depthwise = reader != nullptr && reader->geometry().groups == between.shape[1];
  if (depthwise && !target.fuses_eagerly) return nullptr;
  Shape input = between.shape;
  input[1] = op->geometry().input[1];
  return ops::NormalizedPointwiseOp::pays(input, between.shape[1], target) ? &next : nullptr;
}

// The op has no stride, so its input is subsampled first, once for all the 1x1 convolutions of it.
void subsample_inputs(Graph& graph, const Target& target) {
  using Key = std::tuple<int, int64_t, int64_t, bool>;
  const auto key_of = [](const Node& node) -> std::optional<Key> {
    const auto* op = node.as<ops::ConvOp>();
    if (op == nullptr || !op->one_by_one() || op->geometry().stride == Shape{1, 1})
      return std::nullopt;
    return Key{node.inputs[0].value, op->geometry().stride[0], op->geometry().stride[1],
               node.inputs[0].propagates};
  };
  const std::vector<std::vector<int>> consumers = graph.consumers();
  std::map<Key, int> subsampled;
  for (const Node& node : graph.nodes) {
    const std::optional<Key> key = key_of(node);
    if (key && partner_of(graph, node, consumers, target) != nullptr) subsampled[*key] = -1;
  }
  std::vector<Node> nodes;
  for (Node& node : graph.nodes) {
    const std::optional<Key> key = key_of(node);
    if (key && subsampled.contains(*key)) {
      auto* op = node.as<ops::ConvOp>();
      Edge& input = node.inputs[0];
      if (subsampled[*key] < 0) {
        Value smaller{.name = graph.values[input.value].name,
                      .shape = graph.values[node.outputs[0]].shape};
        smaller.shape[1] = op->geometry().input[1];
        smaller.has_gradient = input.propagates;
        const auto window = [&](int axis) {
          return ops::Window{static_cast<int>(op->geometry().input[2 + axis]),
                             static_cast<int>(smaller.shape[2 + axis]), 1, 0,
                             Divisor(op->geometry().stride[axis])};
        };
        subsampled[*key] = static_cast<int>(graph.values.size());
        nodes.push_back(
            {std::make_shared<ops::PoolOp>(ops::PoolOp::Kind::average, window(0), window(1), false),
             {node.layers[0]},
             {input},
             {subsampled[*key]},
             {},
             input.propagates});
        graph.values.push_back(smaller);
      }
      input.value = subsampled[*key];
      op->drop_stride();
    }
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace

void fuse_normalized_pointwise(Graph& graph, const Target& target) {
  subsample_inputs(graph, target);
  const std::vector<std::vector<int>> consumers = graph.consumers();
  for (Node& node : graph.nodes) {
    Node* next = partner_of(graph, node, consumers, target);
    if (next == nullptr) continue;
    graph.values[node.outputs[0]].has_gradient = false;
    node.op = std::make_shared<ops::NormalizedPointwiseOp>(node.as<ops::ConvOp>()->geometry().bias,
                                                           *next->as<ops::NormalizeOp>());
    merge(node, *next, 0);
  }
  graph.compact();
}

}  // namespace caffeine::graph
