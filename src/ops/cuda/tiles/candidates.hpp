#pragma once

#include "ops/conv/task.hpp"
#include "ops/cuda/tiles/layout.hpp"

namespace caffeine::ops::tiles {

// One way to launch a family's kernels for a task.
struct Candidate {
  std::string name;
  double cycles;  // a rough estimate, which only ranks candidates
  std::function<void(Program&)> emit;
};

using Candidates = std::vector<Candidate>;

std::vector<std::string> likeliest_names(Candidates candidates);
void emit_named(Program& program, const Candidates& candidates, const std::string& name);

// Registers a GPU provider whose options are the likeliest of its candidates.
template <Candidates (*candidates)(const ConvTask&, const Target&)>
bool register_candidates(const char* name, int rank) {
  return register_provider(Device::gpu(),
                           {name,
                            [](const ConvTask& task, const Target& target) {
                              return likeliest_names(candidates(task, target));
                            },
                            [](Program& program, const ConvTask& task, const std::string& option) {
                              emit_named(program, candidates(task, program.target()), option);
                            },
                            rank});
}

std::string name_of(const Team& team);
// Whether these parameters of the task are complete before the step that feeds it starts, so that
// a kernel added next may read them before await_inputs().
bool come_early(const std::vector<Tensor>& parameters, const Program& program,
                const ConvTask& task);
bool uses_tensor_cores(const ConvTask& task, const Target& target);

// For estimates: what one multiprocessor reads from L2 in a cycle.
inline constexpr double kBytesPerCycle = 40;
// Of a multiprocessor's time: for one step of a warp's tile, and to drain a team's tiles.
double step_cycles(TileShape tile);
double drain_cycles(const Team& team);
// How many blocks of 128 registers a thread fit a multiprocessor; 0 if none does.
int blocks_that_fit(const GpuProperties& gpu, int threads, int64_t shared_bytes);
// The fewest workers, at most `most`, that get through the jobs as soon as `most` would. It is also
// the size that cuts a length evenly into as few parts as `most` would.
int even_workers(int64_t jobs, int64_t most);

}  // namespace caffeine::ops::tiles
