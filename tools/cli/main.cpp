#include <fmt/format.h>

#include <array>

#include "cli/commands.hpp"
#include "core/require.hpp"

namespace caffeine::tools {
namespace {

constexpr const char* kUsage = R"(Usage: caffeine COMMAND [flags]

Commands:
  train --solver FILE               train or fine-tune a net
  test --model FILE --weights FILE  score a net
  time --model FILE                 measure a net's speed and memory
  inspect --model FILE              print a net's layers, shapes and plan
  check --model FILE                check each layer's gradient
  convert IMAGES LABELS DB          turn IDX files into an LMDB
  device_query                      describe the GPUs
)";

struct Command {
  const char* name;
  int (*run)(const Arguments&);
  bool takes_arguments = false;
};

constexpr std::array kCommands{Command{"train", train_command},
                               Command{"test", test_command},
                               Command{"time", time_command},
                               Command{"inspect", inspect_command},
                               Command{"check", check_command},
                               Command{"convert", convert_command, true},
                               Command{"device_query", device_query_command}};

int run_command(const Arguments& words) {
  std::vector<std::string> names;
  for (const Command& command : kCommands) {
    names.emplace_back(command.name);
    if (words.empty() || words[0] != command.name) continue;
    if (!command.takes_arguments && words.size() > 1) {
      fail("{} takes only flags, but \"{}\" is none; see --help", command.name, words[1]);
    }
    return command.run({words.begin() + 1, words.end()});
  }
  fail("{}; expected one of {}; see --help",
       words.empty() ? "no command" : fmt::format("unknown command \"{}\"", words[0]),
       fmt::join(names, ", "));
}

}  // namespace
}  // namespace caffeine::tools

int main(int argc, char** argv) {
  using namespace caffeine::tools;
  return run_program(argc, argv, kUsage, run_command);
}
