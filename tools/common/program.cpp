#include "common/program.hpp"

#include <gflags/gflags.h>
#include <glog/logging.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "caffeine/types.hpp"
#include "core/require.hpp"

DECLARE_bool(help);
DECLARE_bool(version);

namespace caffeine::tools {
namespace {

void print_help(const char* usage) {
  fmt::print("{}\nFlags:\n", usage);
  std::vector<gflags::CommandLineFlagInfo> flags;
  gflags::GetAllFlags(&flags);
  std::ranges::sort(flags, {}, &gflags::CommandLineFlagInfo::name);
  for (const auto& flag : flags) {
    const bool ours = flag.filename.find("tools/") != std::string::npos;
    if (ours) fmt::print("  --{:<16}{}\n", flag.name, flag.description);
  }
}

void start_log(const char* program) {
  FLAGS_log_year_in_prefix = false;  // Caffe's log parsers count columns
  FLAGS_alsologtostderr = true;
  if (FLAGS_log_dir.empty()) FLAGS_logtostderr = true;
  google::InitGoogleLogging(program);
  if (!FLAGS_logtostderr && !std::filesystem::is_directory(FLAGS_log_dir)) {
    FLAGS_logtostderr = true;
    fail("--log_dir: {} is not a folder", FLAGS_log_dir);
  }
}

}  // namespace

int run_program(int argc, char** argv, const char* usage, int (*run)(const Arguments&)) {
  gflags::ParseCommandLineNonHelpFlags(&argc, &argv, true);
  if (FLAGS_help) {
    print_help(usage);
    return 0;
  }
  if (FLAGS_version) {
    // Programs that drive Caffe read what follows the word "version".
    fmt::print("caffeine {}, compatible with caffe version 1.0.0\n", version());
    return 0;
  }
  std::signal(SIGXFSZ, SIG_IGN);  // a write past the limit then fails with a reason
  try {
    start_log(argv[0]);
    return run({argv + 1, argv + argc});
  } catch (const std::bad_alloc&) {
    LOG(ERROR) << "The CPU's memory ran out";
  } catch (const std::exception& error) {
    std::string message = error.what();
    std::ranges::replace(message, '\n', ' ');
    LOG(ERROR) << message;
  }
  return 1;
}

void require_arguments(const Arguments& arguments, int fewest, int most, const char* expected) {
  require(std::ssize(arguments) >= fewest && std::ssize(arguments) <= most,
          "found {} arguments; expected {}", arguments.size(), expected);
}

bool given(const char* flag) { return !gflags::GetCommandLineFlagInfoOrDie(flag).is_default; }

}  // namespace caffeine::tools
