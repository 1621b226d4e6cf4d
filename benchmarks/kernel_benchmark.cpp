// Times each provider's best option on sets of convolution tasks, and prints a Markdown table.
#include <fmt/format.h>
#include <gflags/gflags.h>

#include <algorithm>
#include <optional>
#include <regex>
#include <set>

#include "core/require.hpp"
#include "kernel_tasks.hpp"
#include "ops/conv/timing.hpp"

DEFINE_string(filter, "", "Only tasks whose name holds this regular expression.");
DEFINE_string(providers, "", "Only providers whose name holds this regular expression.");
DEFINE_string(precision, "", "fp32, tf32, bf16 or fp16. The default is bf16, or fp32 on the CPU.");
DEFINE_int32(gpu, 0, "The GPU to use.");
DEFINE_bool(cpu, false, "Use the CPU.");
DEFINE_bool(verbose, false, "Also print the time of every option.");
DEFINE_uint32(most_options, 6, "How many options of each provider to time.");
DEFINE_double(tflops, 790, "The rate of 16-bit products, for the floor. The default is an H100's.");
DEFINE_double(tbps, 3, "Memory bandwidth in TB/s, for the floor. The default is an H100's.");

namespace caffeine::benchmarks {
namespace {

using namespace ops;

struct Row {
  std::string name;
  double floor_us;
  std::map<std::string, std::string> cells;  // by provider
};

double floor_us(const ConvTask& task, const Target& target) {
  const Access access = task.access();
  double bytes = 0;
  for (const auto& tensors : {access.reads, access.writes}) {
    for (const Tensor& tensor : tensors) bytes += tensor ? static_cast<double>(tensor.bytes()) : 0;
  }
  const double tflops = FLAGS_tflops * 2 / static_cast<double>(size_of(target.storage()));
  return std::max(task.flops() / tflops, bytes / FLAGS_tbps) / 1e6;
}

// A task, and its timer once some provider has an option for it.
class Contest {
 public:
  Contest(const KernelTask& spec, unsigned extras, const Target& target)
      : name_(fmt::format("{} {}{}", name_of(spec.sizes), name_of(spec.pass),
                          name_of_extras(extras))),
        target_(target),
        task_(make_task(target, spec.pass, spec.sizes, extras)) {}

  const std::string& name() const { return name_; }
  const ConvTask& task() const { return task_; }

  std::optional<double> best_us(const ConvProvider& provider) {
    if (!provider.may_take(task_)) return {};
    std::vector<std::string> options = provider.options(task_, target_);
    options.resize(std::min<size_t>(options.size(), FLAGS_most_options));
    std::optional<double> best;
    for (const std::string& option : options) {
      if (!timer_) timer_.emplace(task_, target_);
      try {
        const double us = 1e3 * timer_->time([&](Program& program, const ConvTask& task) {
          provider.emit(program, task, option);
        });
        best = std::min(best.value_or(us), us);
        if (FLAGS_verbose) fmt::print("{}: {} {}: {:.1f} us\n", name_, provider.name, option, us);
      } catch (const Error& error) {
        fmt::print(stderr, "{}: {} {}: {}\n", name_, provider.name, option, error.what());
      }
    }
    return best;
  }

 private:
  std::string name_;
  Target target_;
  ConvTask task_;
  std::optional<ConvTimer> timer_;
};

std::optional<Row> measure(const KernelTask& spec, const Target& target) {
  Contest whole(spec, spec.extras, target);
  Contest bare(spec, 0, target);
  if (!std::regex_search(whole.name(), std::regex(FLAGS_filter))) return {};
  Row row{whole.name(), floor_us(whole.task(), target)};
  for (const ConvProvider& provider : conv_providers(target.device)) {
    if (!std::regex_search(provider.name, std::regex(FLAGS_providers))) continue;
    std::optional<double> us = whole.best_us(provider);
    const char* mark = us ? "" : " *";
    if (!us && spec.extras != 0) us = bare.best_us(provider);
    if (!us) continue;
    row.cells[provider.name] =
        fmt::format("{:.1f} ({:.0f}){}", *us, whole.task().flops() / *us / 1e3, mark);
  }
  return row;
}

void print_table(const std::string& set, const Target& target) {
  std::vector<Row> rows;
  std::set<std::string> columns;
  for (const KernelTask& spec : kernel_task_sets().at(set)) {
    std::optional<Row> row = measure(spec, target);
    if (!row) continue;
    for (const auto& [provider, cell] : row->cells) columns.insert(provider);
    rows.push_back(*std::move(row));
  }
  fmt::print("\n| {} | floor | {} |\n|{}\n", set, fmt::join(columns, " | "),
             fmt::join(std::vector<std::string>(columns.size() + 2, "---|"), ""));
  for (Row& row : rows) {
    fmt::print("| {} | {:.1f} |", row.name, row.floor_us);
    for (const std::string& column : columns) fmt::print(" {} |", row.cells[column]);
    fmt::print("\n");
  }
  std::fflush(stdout);
}

void run(std::vector<std::string> sets) {
  if (sets.empty()) sets = {"default"};
  std::vector<std::string> known;
  for (const auto& [name, tasks] : kernel_task_sets()) known.push_back(name);
  for (const std::string& set : sets) {
    require(kernel_task_sets().contains(set), "there is no set \"{}\"; the sets are {}", set,
            fmt::join(known, ", "));
  }
  Execution execution{FLAGS_cpu ? Device::cpu() : Device::gpu(FLAGS_gpu),
                      FLAGS_cpu ? Precision::fp32 : Precision::bf16};
  if (!FLAGS_precision.empty()) execution.precision = parse_precision(FLAGS_precision);
  require(execution.precision != Precision::fp64, "no provider computes in fp64");
  const Target target = Target::of(execution);
  const DeviceScope scope(target.device);
  fmt::print("{}, {}: microseconds (GFLOP/s). * marks the time of the bare task, without its +.\n",
             FLAGS_cpu ? "CPU" : gpu_properties(target.device).name, to_string(target.precision));
  for (const std::string& set : sets) print_table(set, target);
}

}  // namespace
}  // namespace caffeine::benchmarks

int main(int argc, char** argv) {
  gflags::SetUsageMessage("[SET...], where SET is default, a net's name, or NET-1 for batch 1");
  gflags::ParseCommandLineFlags(&argc, &argv, true);
  try {
    caffeine::benchmarks::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    fmt::print(stderr, "kernel_benchmark: {}\n", error.what());
    return 1;
  }
}
