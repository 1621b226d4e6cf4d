#pragma once

#include "net/graph/graph.hpp"
#include "net/plan/update_hook.hpp"

namespace caffeine {

struct Lowered {
  Program program;
  std::vector<Tensor> maintained;  // parameters whose working copies the update refreshes
  bool via_diffs;
};

// Turns a graph into steps: the forward pass, the backward pass and, with a hook, the update.
Lowered lower(const Model& model, const graph::Graph& graph, const Target& target,
              const Blob& status, const Blob& random, UpdateHook* update);

}  // namespace caffeine
