#include "common/execution_flags.hpp"

#include <gflags/gflags.h>

#include <algorithm>
#include <charconv>

#include "common/program.hpp"
#include "core/require.hpp"
#include "solver/solver_nets.hpp"

DEFINE_string(gpu, "", "the GPU to run on, by number, or \"all\"");
DEFINE_bool(cpu, false, "run on the CPU, whatever the solver says");
DEFINE_string(precision, "", "fp64, fp32 (CPU default), tf32 (GPU default), bf16 or fp16");
DEFINE_string(plan, "tuned", "tuned, or reference: each layer alone, with im2col and GEMM");
DEFINE_bool(deterministic, false, "make GPU runs with the same seed bit-identical");
DEFINE_uint64(seed, 0, "of fillers, dropout and data (default: random_seed, or a random one)");

namespace caffeine::tools {

std::vector<Device> gpus_from_flags() {
  std::vector<Device> gpus;
  if (FLAGS_gpu == "all") {
    for (int i = 0; i < std::max(gpu_count(), 1); ++i) gpus.push_back(Device::gpu(i));
    return gpus;
  }
  for (const std::string& entry : split_list(FLAGS_gpu)) {
    int index = -1;
    const char* end = entry.data() + entry.size();
    require(std::from_chars(entry.data(), end, index).ptr == end && index >= 0,
            "--gpu is \"{}\"; expected a number from 0, a comma list of them, or \"all\"",
            FLAGS_gpu);
    gpus.push_back(Device::gpu(index));
  }
  return gpus;
}

Execution execution_from_flags(Device fallback) {
  const std::vector<Device> gpus = gpus_from_flags();
  require(gpus.empty() || !FLAGS_cpu, "--gpu and --cpu exclude each other");
  require(gpus.size() <= 1, "--gpu names {} GPUs, but only one at a time is supported yet",
          gpus.size());
  require(FLAGS_plan == "tuned" || FLAGS_plan == "reference",
          "--plan is \"{}\"; expected tuned or reference", FLAGS_plan);
  Execution execution{.device = FLAGS_cpu      ? Device::cpu()
                                : gpus.empty() ? fallback
                                               : gpus[0],
                      .plan = FLAGS_plan == "tuned" ? PlanKind::tuned : PlanKind::reference,
                      .deterministic = FLAGS_deterministic};
  if (!FLAGS_precision.empty()) execution.precision = parse_precision(FLAGS_precision);
  if (given("seed")) execution.seed = FLAGS_seed;
  try {
    require_device(execution.device);
  } catch (const Error& error) {
    fail("{}; pass --cpu{} to run on the CPU", error.what(),
         gpus.empty() ? "" : " in place of --gpu");
  }
  return execution;
}

}  // namespace caffeine::tools
