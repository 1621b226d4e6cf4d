#include <fnmatch.h>
#include <gflags/gflags.h>
#include <glog/logging.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "common/execution_flags.hpp"
#include "common/program.hpp"
#include "conformance/cases.hpp"
#include "core/require.hpp"
#include "solver/solver_nets.hpp"

DEFINE_string(cases, "*", "a comma list of the cases to run, with wildcards: 'conv_*,relu'");

namespace caffeine::conformance {
namespace {

namespace fs = std::filesystem;

constexpr const char* kUsage = R"(Usage: conformance DIR [flags]

Runs the cases listed in DIR/cases.tsv, in fp32, and compares the results with Caffe's.
)";

// Makes a writable copy of a folder the working directory, since cases write files.
class ScratchCopy {
 public:
  explicit ScratchCopy(const fs::path& source) {
    if (!mkdtemp(path_.data())) fail("{}: cannot create: {}", path_, std::strerror(errno));
    for (const auto& entry : fs::recursive_directory_iterator(source)) {
      const fs::path copy = path_ / entry.path().lexically_relative(source);
      entry.is_directory() ? fs::create_directory(copy) : fs::copy_file(entry, copy);
      fs::permissions(copy, fs::perms::owner_write, fs::perm_options::add);
    }
    fs::current_path(path_);
  }
  ScratchCopy(const ScratchCopy&) = delete;
  ScratchCopy& operator=(const ScratchCopy&) = delete;
  ~ScratchCopy() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

 private:
  std::string path_ = fs::absolute(fs::temp_directory_path() / "caffeine-conformance-XXXXXX");
};

bool selected(const std::string& name) {
  return std::ranges::any_of(split_list(FLAGS_cases), [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

int run(const tools::Arguments& arguments) {
  require(arguments.size() == 1, "expected one folder of cases; see --help");
  Execution execution = tools::execution_from_flags();
  execution.precision = execution.precision.value_or(Precision::fp32);
  execution.seed = execution.seed.value_or(1);
  const fs::path folder = arguments[0];
  std::ifstream list(folder / "cases.tsv");
  require(list.is_open(), "{} has no cases.tsv", folder.string());
  const ScratchCopy scratch(folder);
  // The cases' own log lines still reach LogCheck.
  FLAGS_logtostderr = FLAGS_alsologtostderr = false;
  for (int severity = 0; severity < google::NUM_SEVERITIES; ++severity) {
    google::SetLogDestination(severity, "");
  }

  int passed = 0;
  int failed = 0;
  std::string name;
  std::string kind;
  std::getline(list, name);  // the header
  while (list >> name >> kind) {
    if (!selected(name)) continue;
    try {
      run_case(name, kind, execution);
      ++passed;
    } catch (const std::exception& error) {
      fmt::print("FAILED {}: {}\n", name, error.what());
      std::fflush(stdout);
      ++failed;
    }
  }
  require(passed + failed > 0, "no case of {} matches \"{}\"", folder.string(), FLAGS_cases);
  fmt::print("{} passed, {} failed\n", passed, failed);
  return failed > 0;
}

}  // namespace
}  // namespace caffeine::conformance

int main(int argc, char** argv) {
  using namespace caffeine;
  return tools::run_program(argc, argv, conformance::kUsage, conformance::run);
}
