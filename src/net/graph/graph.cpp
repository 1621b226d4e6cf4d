#include "net/graph/graph.hpp"

namespace caffeine::graph {

std::vector<int> Graph::producers() const {
  std::vector<int> found(values.size(), -1);
  for (int i = 0; i < std::ssize(nodes); ++i) {
    for (const int output : nodes[i].outputs) found[output] = i;
  }
  return found;
}

std::vector<std::vector<int>> Graph::consumers() const {
  std::vector<std::vector<int>> found(values.size());
  for (int i = 0; i < std::ssize(nodes); ++i) {
    for (const Edge& input : nodes[i].inputs) found[input.value].push_back(i);
  }
  return found;
}

void Graph::compact() {
  std::erase_if(nodes, [](const Node& node) { return !node.op; });
}

void merge(Node& first, Node& next, size_t joined_input) {
  next.inputs.erase(next.inputs.begin() + static_cast<ptrdiff_t>(joined_input));
  next.inputs.insert(next.inputs.begin(), first.inputs.begin(), first.inputs.end());
  next.params.insert(next.params.begin(), first.params.begin(), first.params.end());
  next.layers.insert(next.layers.begin(), first.layers.begin(), first.layers.end());
  next.op = first.op;
  first = {};
}

}  // namespace caffeine::graph
