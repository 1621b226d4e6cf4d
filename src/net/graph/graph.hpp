#pragma once

#include <memory>
#include <vector>

#include "net/model.hpp"
#include "ops/op.hpp"

// A Model at one shape, as ops and values. The passes below rewrite it, in this order.
namespace caffeine::graph {

struct Value {
  std::string name;
  Shape shape;
  double loss_weight = 0;
  // The Blobs that it comes from and goes to.
  const Blob* data_source = nullptr;
  const Blob* data_target = nullptr;
  const Blob* diff_source = nullptr;
  const Blob* diff_target = nullptr;
  bool source_overwritten = false;  // by an in-place layer

  bool has_gradient = false;
  Format format;
  // If it lies inside a larger value, from this channel on.
  int parent = -1;
  int64_t first_channel = 0;

  bool seeded() const { return loss_weight != 0 || diff_source != nullptr; }
  // Whether anything but its consumers needs its data.
  bool exposed() const { return data_target != nullptr || seeded(); }
};

struct Edge {
  int value;
  bool propagates = false;
};

struct ParamUse {
  int learnable;
  Shape shape;
  bool wants_gradient = false;
};

struct Node {
  std::shared_ptr<ops::Op> op;
  std::vector<int> layers;  // that it computes; errors name the first
  std::vector<Edge> inputs;
  std::vector<int> outputs;
  std::vector<ParamUse> params;
  bool has_backward = false;

  template <class T>
  T* as() const {
    return dynamic_cast<T*>(op.get());
  }
};

struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;  // producers before consumers

  // By value: the node that writes it, or -1; and those that read it, once for each edge.
  std::vector<int> producers() const;
  std::vector<std::vector<int>> consumers() const;
  // Removes the nodes that a pass has left without an op.
  void compact();
};

// Gives `next` the op, inputs, parameters and layers of `first`, in place of the input that joins
// them. The merged node has the later place, where all its inputs exist.
void merge(Node& first, Node& next, size_t joined_input);

// One node for each use of an op, with the gradients that Caffe's rules ask for.
Graph build(const Model& model, bool with_backward);
// Removes copies, and merges ops wherever no kept blob or gradient disappears.
void fuse(Graph& graph);
// Lets 1x1 convolutions do more at once: the batch normalisation after them, or their siblings'
// work.
void fuse_normalized_pointwise(Graph& graph, const Target& target);
void merge_siblings(Graph& graph);
// On a GPU, merges depthwise convolutions with the batch normalisations around them.
void fuse_normalized_depthwise(Graph& graph, const Target& target);
// Gives each value a layout and type, and adds conversions where neighbours disagree.
void choose_formats(Graph& graph, const Target& target);
// Lets a Concat's inputs be written in place, and their ReLUs' gradients be taken at once.
void merge_concats(Graph& graph);

}  // namespace caffeine::graph
