#include <algorithm>

#include "net/graph/graph.hpp"
#include "ops/elementwise.hpp"

namespace caffeine::graph {

void merge_concats(Graph& graph) {
  const std::vector<int> producers = graph.producers();
  const std::vector<std::vector<int>> consumers = graph.consumers();
  const auto convolves = [&](int node) {
    return graph.nodes[node].op->style() == ops::Op::Style::convolution;
  };
  for (const Node& node : graph.nodes) {
    auto* concat = node.as<ops::ConcatOp>();
    if (concat == nullptr) continue;
    const Value& whole = graph.values[node.outputs[0]];
    if (whole.format.layout != Layout::channels_last) continue;
    concat->gates_inputs = node.has_backward && whole.diff_target == nullptr;
    int64_t first = 0;
    for (const Edge& input : node.inputs) {
      Value& part = graph.values[input.value];
      const int64_t end = first + part.shape[1];
      const bool whole_packs =
          first % kChannelPack == 0 && (end % kChannelPack == 0 || end == whole.shape[1]);
      // Libraries read a slice slowly or not at all.
      if (whole_packs && part.parent < 0 &&
          std::ranges::none_of(consumers[input.value], convolves)) {
        part.parent = node.outputs[0];
        part.first_channel = first;
      }
      const Node& producer = graph.nodes[producers[input.value]];
      const bool only_rectified = producer.op->rectifies() &&
                                  producer.as<ops::ConcatOp>() == nullptr &&
                                  consumers[input.value].size() == 1 && !part.seeded();
      concat->gates_inputs = concat->gates_inputs && whole_packs && only_rectified;
      first = end;
    }
  }
}

}  // namespace caffeine::graph
