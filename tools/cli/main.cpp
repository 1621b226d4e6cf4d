#include <fmt/format.h>

#include <array>
#include <filesystem>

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
  convert INPUT... DB               make a database of images, or of IDX, CIFAR or npy files
  mean DB [FILE]                    compute a database's mean image
  extract --model FILE --weights FILE BLOBS OUTPUTS
                                    save blobs as .npy files or databases
  classify DEPLOY WEIGHTS MEAN LABELS IMAGE
                                    print an image's five best classes
  upgrade IN OUT                    rewrite a net, a solver or weights in today's form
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
                               Command{"mean", mean_command, true},
                               Command{"extract", extract_command, true},
                               Command{"classify", classify_command, true},
                               Command{"upgrade", upgrade_command, true},
                               Command{"device_query", device_query_command}};

// Caffe's programs, which are links to this one.
constexpr std::array kPrograms{Command{"classification", classify_command},
                               Command{"compute_image_mean", mean_command},
                               Command{"convert_imageset", convert_imageset_program},
                               Command{"convert_mnist_data", convert_command},
                               Command{"extract_features", extract_features_program},
                               Command{"upgrade_net_proto_binary", upgrade_net_binary_program},
                               Command{"upgrade_net_proto_text", upgrade_net_text_program},
                               Command{"upgrade_solver_proto_text", upgrade_solver_program}};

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
  // Scripts also call them as NAME.bin.
  const std::string name = std::filesystem::path(argv[0]).stem();
  for (const Command& program : kPrograms) {
    if (name == program.name) return run_program(argc, argv, kUsage, program.run);
  }
  return run_program(argc, argv, kUsage, run_command);
}
