#include "ops/conv/siblings.hpp"

#include <algorithm>

#include "net/graph/graph.hpp"
#include "ops/conv/convolution.hpp"

namespace caffeine::graph {
namespace {

bool can_join(const Node& node) {
  const auto* op = node.as<ops::ConvOp>();
  return op != nullptr && op->one_by_one() && op->geometry().stride == Shape{1, 1} &&
         op->geometry().bias && op->relu && !op->adds && op->folded.empty() &&
         op->geometry().outputs % kChannelPack == 0;
}

}  // namespace

void merge_siblings(Graph& graph) {
  for (const std::vector<int>& readers : graph.consumers()) {
    std::vector<Node*> siblings;
    for (const int reader : readers) {
      Node& node = graph.nodes[reader];
      const bool alike =
          siblings.empty() || (node.has_backward == siblings[0]->has_backward && can_join(node) &&
                               node.inputs[0].propagates == siblings[0]->inputs[0].propagates);
      if (can_join(node) && alike) siblings.push_back(&node);
    }
    if (siblings.size() < 2) continue;

    // The merged node has the first one's place, before anything reads an output.
    Node merged{std::make_shared<ops::SiblingsOp>(),
                {},
                siblings[0]->inputs,
                {},
                {},
                siblings[0]->has_backward};
    Value whole{.name = "(siblings)", .shape = graph.values[siblings[0]->outputs[0]].shape};
    whole.shape[1] = 0;
    for (Node* sibling : siblings) {
      Value& output = graph.values[sibling->outputs[0]];
      output.parent = static_cast<int>(graph.values.size());
      output.first_channel = std::exchange(whole.shape[1], whole.shape[1] + output.shape[1]);
      merged.outputs.push_back(sibling->outputs[0]);
      merged.layers.insert(merged.layers.end(), sibling->layers.begin(), sibling->layers.end());
      merged.params.insert(merged.params.end(), sibling->params.begin(), sibling->params.end());
      *sibling = {};
    }
    graph.values.push_back(whole);
    *siblings[0] = std::move(merged);
  }
  graph.compact();
}

}  // namespace caffeine::graph
