#include <algorithm>
#include <memory>

#include "core/cuda/check.hpp"
#include "core/gpu.hpp"

namespace caffeine::gpu {
namespace {

using Nodes = std::vector<cudaGraphNode_t>;
using Graph = std::shared_ptr<CUgraph_st>;

// The nodes that the stream's next launch will follow.
Nodes frontier(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  const cudaGraphNode_t* nodes = nullptr;
  const cudaGraphEdgeData* edges = nullptr;
  size_t count = 0;
#if CUDART_VERSION >= 13000
  const auto query = cudaStreamGetCaptureInfo;
#else
  const auto query = cudaStreamGetCaptureInfo_v3;
#endif
  check(query(stream, &status, nullptr, nullptr, &nodes, &edges, &count), "read a capture");
  return {nodes, nodes + count};
}

void set_frontier(cudaStream_t stream, Nodes nodes) {
  std::ranges::sort(nodes);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
#if CUDART_VERSION >= 13000
  const auto update = cudaStreamUpdateCaptureDependencies;
#else
  const auto update = cudaStreamUpdateCaptureDependencies_v2;
#endif
  check(update(stream, nodes.data(), nullptr, nodes.size(), cudaStreamSetCaptureDependencies),
        "order a capture");
}

// One stream records any acyclic order: its frontier is set anew before each task.
void record_tasks(cudaStream_t stream, std::span<const GraphTask> tasks) {
  std::vector<Nodes> last_nodes;
  Nodes all;
  for (const GraphTask& task : tasks) {
    Nodes before;
    for (const int earlier : task.after) {
      before.insert(before.end(), last_nodes[earlier].begin(), last_nodes[earlier].end());
    }
    set_frontier(stream, before);
    cudaStreamAttrValue value{};
    value.priority = task.urgent ? -1 : 0;
    check(cudaStreamSetAttribute(stream, cudaStreamAttributePriority, &value), "set a priority");
    task.launch();
    last_nodes.push_back(frontier(stream));
    all.insert(all.end(), last_nodes.back().begin(), last_nodes.back().end());
  }
  set_frontier(stream, all);
}

Graph record_graph(cudaStream_t stream, std::span<const GraphTask> tasks) {
  cudaGraph_t graph = nullptr;
  const auto own = [&] {
    return Graph(graph, [](cudaGraph_t done) {
      if (done != nullptr) warn_on_failure(cudaGraphDestroy(done), "free a graph");
    });
  };
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "begin a capture");
  try {
    record_tasks(stream, tasks);
  } catch (...) {
    warn_on_failure(cudaStreamEndCapture(stream, &graph), "abandon a capture");
    own();
    throw;
  }
  check(cudaStreamEndCapture(stream, &graph), "end a capture");
  return own();
}

}  // namespace

std::function<void(StreamHandle)> capture(StreamHandle stream, std::span<const GraphTask> tasks) {
  const Graph graph = record_graph(stream, tasks);
  cudaGraphExec_t made = nullptr;
  check(cudaGraphInstantiate(&made, graph.get(), cudaGraphInstantiateFlagUseNodePriority),
        "instantiate a graph");
  const std::shared_ptr<CUgraphExec_st> executable(made, [](cudaGraphExec_t done) {
    warn_on_failure(cudaGraphExecDestroy(done), "free a graph");
  });
  return [executable](StreamHandle on) {
    check(cudaGraphLaunch(executable.get(), on), "launch a graph");
  };
}

}  // namespace caffeine::gpu
