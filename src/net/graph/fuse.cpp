#include <algorithm>
#include <numeric>

#include "net/graph/graph.hpp"
#include "ops/conv/convolution.hpp"
#include "ops/conv/pooled.hpp"
#include "ops/elementwise.hpp"
#include "ops/pool.hpp"

namespace caffeine::graph {
namespace {

using ops::ConvOp;
using ops::NormalizeOp;

void remove_copies(Graph& graph) {
  std::vector<int> original(graph.values.size());
  std::iota(original.begin(), original.end(), 0);
  for (Node& node : graph.nodes) {
    for (Edge& input : node.inputs) input.value = original[input.value];
    const auto removable = [&](int output) {
      const Value& value = graph.values[output];
      return !value.exposed() && value.diff_target == nullptr &&
             (node.inputs[0].propagates || !value.has_gradient);
    };
    if (node.as<ops::IdentityOp>() == nullptr || !std::ranges::all_of(node.outputs, removable))
      continue;
    for (const int output : node.outputs) original[output] = node.inputs[0].value;
    node = {};
  }
  graph.compact();
}

// Each of these changes the first node's op so that it also does the next one's work, or leaves it.

ConvOp* open_convolution(const Node& node) {
  auto* op = node.as<ConvOp>();
  return op != nullptr && op->fusable() && !op->relu ? op : nullptr;
}

NormalizeOp* open_normalization(const Node& node) {
  auto* op = node.as<NormalizeOp>();
  const bool plain = op != nullptr && (op->second == NormalizeOp::Second::none ||
                                       op->second == NormalizeOp::Second::addend);
  return plain && op->per_channel() && !op->relu ? op : nullptr;
}

bool is_plain_add(const Node& node) {
  const auto* op = node.as<ops::EltwiseOp>();
  return op != nullptr && op->is_plain_add();
}

bool absorb_map(Node& first, const Node& next) {
  const NormalizeOp* map = open_normalization(next);
  if (map == nullptr || map->second != NormalizeOp::Second::none) return false;
  if (NormalizeOp* op = open_normalization(first)) {
    return op->second == NormalizeOp::Second::none && op->parts.absorb(map->parts);
  }
  ConvOp* op = open_convolution(first);
  const bool frozen = map->parts.statistics != ops::MapParts::Statistics::batch &&
                      std::ranges::none_of(first.params, &ParamUse::wants_gradient) &&
                      std::ranges::none_of(next.params, &ParamUse::wants_gradient);
  return op != nullptr && op->foldable() && !op->adds && frozen && op->folded.absorb(map->parts);
}

bool absorb_add(Node& first) {
  if (auto* op = first.as<ops::PreluOp>()) return !std::exchange(op->adds, true);
  if (ConvOp* op = open_convolution(first)) return !std::exchange(op->adds, true);
  NormalizeOp* op = open_normalization(first);
  return op != nullptr &&
         std::exchange(op->second, NormalizeOp::Second::addend) == NormalizeOp::Second::none;
}

bool absorb_relu(Node& first, bool shows_gradient_between) {
  if (is_plain_add(first)) {
    const auto op = std::make_shared<NormalizeOp>();
    op->second = NormalizeOp::Second::addend;
    first.op = op;
  }
  if (ConvOp* op = open_convolution(first)) return op->relu = true;
  if (NormalizeOp* op = open_normalization(first)) return op->relu = true;
  auto* pool = first.as<ops::PoolOp>();
  return pool != nullptr && pool->takes_relu() && !shows_gradient_between &&
         !std::exchange(pool->relu, true);
}

bool absorb_pool(Node& first, const ops::PoolOp& pool) {
  if (const auto* op = first.as<ConvOp>(); op != nullptr && ops::PooledConvOp::fits(*op, pool)) {
    first.op = std::make_shared<ops::PooledConvOp>(*op, pool);
    return true;
  }
  const auto* op = first.as<NormalizeOp>();
  if (op == nullptr || !op->wants_moments() || op->second != NormalizeOp::Second::none ||
      !pool.takes_relu() || !pool.windows_meet_image()) {
    return false;
  }
  first.op = std::make_shared<ops::NormalizedPoolOp>(*op, pool);
  return true;
}

bool absorb(Node& first, Value& between, const Node& next, Value& result) {
  const auto* activation = next.as<ops::ActivationOp>();
  if (activation != nullptr && activation->is_relu()) {
    // A fused ReLU's output collects the gradient of its input, so it can show that one alone.
    if (result.diff_target != nullptr || !absorb_relu(first, between.diff_target != nullptr))
      return false;
    result.diff_target = std::exchange(between.diff_target, nullptr);
    return true;
  }
  if (between.diff_target != nullptr) return false;
  // The merged op's output would collect the gradient before the ReLU.
  if (const auto* pool = next.as<ops::PoolOp>())
    return result.diff_target == nullptr && absorb_pool(first, *pool);
  return is_plain_add(next) ? absorb_add(first) : absorb_map(first, next);
}

}  // namespace

void fuse(Graph& graph) {
  remove_copies(graph);
  const std::vector<int> producers = graph.producers();
  const std::vector<std::vector<int>> consumers = graph.consumers();
  for (Node& next : graph.nodes) {
    if (next.outputs.size() != 1 || next.inputs.empty()) continue;
    // Of a sum's two inputs, the later is the branch and the earlier the shortcut.
    std::vector<size_t> candidates{0};
    if (is_plain_add(next)) {
      const size_t later =
          producers[next.inputs[1].value] > producers[next.inputs[0].value] ? 1 : 0;
      candidates = {later, 1 - later};
    }
    for (const size_t input : candidates) {
      const Edge edge = next.inputs[input];
      Value& between = graph.values[edge.value];
      if (producers[edge.value] < 0 || consumers[edge.value].size() != 1 || between.exposed())
        continue;
      Node& first = graph.nodes[producers[edge.value]];
      if (first.outputs.size() != 1 || !absorb(first, between, next, graph.values[next.outputs[0]]))
        continue;
      between.has_gradient = false;
      merge(first, next, input);
      break;
    }
  }
  graph.compact();
}

}  // namespace caffeine::graph
