#include <algorithm>
#include <map>

#include "net/graph/graph.hpp"
#include "ops/conv/convolution.hpp"
#include "ops/elementwise.hpp"
#include "ops/feed.hpp"

namespace caffeine::graph {
namespace {

using Style = ops::Op::Style;
using Need = ops::Op::Need;

// Labels and the bottoms of custom layers, and all that they are computed from back to the nearest
// convolution.
std::vector<bool> find_exact(const Graph& graph) {
  std::vector<bool> exact(graph.values.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const bool passes_on =
        std::ranges::any_of(node->outputs, [&](int output) { return exact[output]; });
    for (int i = 0; i < std::ssize(node->inputs); ++i) {
      const bool convolved = node->op->style() == Style::convolution && i == 0;
      if (node->op->need(i) == Need::exact || (passes_on && !convolved))
        exact[node->inputs[i].value] = true;
    }
  }
  return exact;
}

// The format in which a node works: of its inputs' formats, the one that is cheapest to compute in.
Format working_format(const Graph& graph, const Node& node, const Target& target, bool exact) {
  const Style style = node.op->style();
  const DType storage = exact ? target.wide() : target.storage();
  // The reference plan leaves Caffe's layout only because 16-bit tensors have no other.
  const bool packs = target.wide() == DType::f32 && (target.tuned || storage != DType::f32);
  if (style == Style::convolution && packs) return {storage, Layout::channels_last};
  Format format = target.planar();
  if (style == Style::convolution || style == Style::planar) return format;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    const Format given = graph.values[node.inputs[i].value].format;
    if (node.op->need(i) != Need::by_style || given.layout == Layout::planar) continue;
    if (format.layout == Layout::planar || size_of(given.type) < size_of(format.type))
      format = given;
  }
  return format;
}

// Whether a batch should arrive in the format of the convolution that alone reads it. One with a
// stride may rearrange its input anyway.
bool feeds_convolution(const Graph& graph, const Node& node, const std::vector<int>& readers) {
  if (node.as<ops::FeedOp>() == nullptr || readers.size() != 1) return false;
  const Node& reader = graph.nodes[readers[0]];
  const auto* op = reader.as<ops::ConvOp>();
  return op != nullptr && op->geometry().stride == Shape{1, 1} &&
         reader.inputs[0].value == node.outputs[0] && !graph.values[node.outputs[0]].exposed();
}

}  // namespace

void choose_formats(Graph& graph, const Target& target) {
  const std::vector<bool> exact = find_exact(graph);
  for (Value& value : graph.values) value.format = target.planar();
  const auto is_exact = [&](const Node& node) {
    return std::ranges::any_of(node.outputs, [&](int output) { return exact[output]; });
  };
  const std::vector<std::vector<int>> consumers = graph.consumers();
  std::vector<Node> nodes;
  std::map<std::tuple<int, DType, Layout, bool>, int> conversions;
  const auto convert = [&](Edge& edge, Format format, int layer) {
    if (graph.values[edge.value].format == format) return;
    const auto [entry, is_new] =
        conversions.try_emplace({edge.value, format.type, format.layout, edge.propagates},
                                static_cast<int>(graph.values.size()));
    if (is_new) {
      const Value& source = graph.values[edge.value];
      graph.values.push_back({.name = source.name,
                              .shape = source.shape,
                              .has_gradient = edge.propagates,
                              .format = format});
      nodes.push_back({std::make_shared<ops::IdentityOp>(),
                       {layer},
                       {edge},
                       {entry->second},
                       {},
                       edge.propagates});
    }
    edge.value = entry->second;
  };

  for (Node& node : graph.nodes) {
    const Style style = node.op->style();
    const Format format = working_format(graph, node, target, is_exact(node));
    for (int i = style == Style::convolution ? 1 : 0; i < std::ssize(node.inputs); ++i) {
      convert(node.inputs[i], node.op->need(i) == Need::by_style ? format : target.planar(),
              node.layers[0]);
    }
    for (const int output : node.outputs) {
      if (graph.values[output].parent >= 0)
        graph.values[graph.values[output].parent].format = format;
      graph.values[output].format = style == Style::reduces ? target.planar() : format;
    }
    if (!node.outputs.empty() && feeds_convolution(graph, node, consumers[node.outputs[0]])) {
      const Node& reader = graph.nodes[consumers[node.outputs[0]][0]];
      graph.values[node.outputs[0]].format =
          working_format(graph, reader, target, is_exact(reader));
    }
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace caffeine::graph
