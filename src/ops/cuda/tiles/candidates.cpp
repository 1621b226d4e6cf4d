#include "ops/cuda/tiles/candidates.hpp"

#include "core/require.hpp"

namespace caffeine::ops::tiles {
namespace {

constexpr size_t kMostOptions = 6;
constexpr int kThreadsOf128Registers = 512;
constexpr int kReservedSharedBytes = 1024;  // by CUDA, for each block

}  // namespace

std::vector<std::string> likeliest_names(Candidates candidates) {
  std::ranges::stable_sort(candidates, {}, &Candidate::cycles);
  std::vector<std::string> names;
  for (const Candidate& candidate : candidates) {
    if (names.size() < kMostOptions) names.push_back(candidate.name);
  }
  return names;
}

void emit_named(Program& program, const Candidates& candidates, const std::string& name) {
  const auto found = std::ranges::find(candidates, name, &Candidate::name);
  require(found != candidates.end(), "the kernel has no option \"{}\" for this task", name);
  found->emit(program);
}

std::string name_of(const Team& team) {
  return fmt::format("{}x{} warps {}x{}", team.tile.rows, team.tile.columns, team.row_warps,
                     team.depth_warps);
}

bool come_early(const std::vector<Tensor>& parameters, const Program& program,
                const ConvTask& task) {
  if (task.pass == ConvPass::weights) return false;
  const Tensor& source = task.pass == ConvPass::forward ? task.x : task.y;
  bool fed = program.steps().empty();  // a kernel that is timed alone should run as in a net
  for (const Step& step : program.steps()) {
    if (step.stage == Stage::prepare) continue;
    for (const Tensor& written : step.access.writes) {
      if (std::ranges::count(parameters, written.buffer, &Tensor::buffer) > 0) return false;
      fed = fed || (written.buffer == source.buffer && step.stage == program.cursor.stage);
    }
  }
  return fed;
}

bool uses_tensor_cores(const ConvTask& task, const Target& target) {
  return task.x.type != DType::f32 || target.precision == Precision::tf32;
}

double step_cycles(TileShape tile) {
  const double loading = (tile.rows + tile.columns) / 4.0 + 1;
  return std::max(loading, 1.7 * tile.rows * tile.columns / 128);
}

double drain_cycles(const Team& team) {
  return team.rows() * team.tile.columns * (team.depth_warps + 1) / 16.0;
}

int blocks_that_fit(const GpuProperties& gpu, int threads, int64_t shared_bytes) {
  const int64_t room = static_cast<int64_t>(gpu.shared_memory_per_block) + kReservedSharedBytes;
  return static_cast<int>(std::min<int64_t>(kThreadsOf128Registers / threads,
                                            room / (shared_bytes + kReservedSharedBytes)));
}

int even_workers(int64_t jobs, int64_t most) {
  return static_cast<int>(ceil_div(jobs, ceil_div(jobs, std::max<int64_t>(most, 1))));
}

}  // namespace caffeine::ops::tiles
