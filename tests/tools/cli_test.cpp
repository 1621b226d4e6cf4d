#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>
#include <sys/resource.h>

#include "support/devices.hpp"
#include "support/small_project.hpp"
#include "tools/program.hpp"

namespace caffeine {
namespace {

using test::Program;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::Not;

constexpr const char* kPrefix = "[0-9]{4} [0-9:]{8}\\.[0-9]{6} +[0-9]+ [a-z_]+\\.cpp:[0-9]+] ";

void expect_refusal(Program&& run, const std::string& reason) {
  EXPECT_EQ(run.status(), 1) << run.log();
  const std::string log = "\n" + run.log();
  const std::string last_line = log.substr(log.rfind('\n', log.size() - 2) + 1);
  EXPECT_THAT(last_line, MatchesRegex(std::string("E") + kPrefix + ".*"));
  EXPECT_THAT(last_line, HasSubstr(reason));
}

TEST(CommandLine, HelpAndVersionSucceed) {
  Program help("caffeine", {"--help"});
  EXPECT_EQ(help.status(), 0);
  EXPECT_THAT(help.out(), HasSubstr("--sigint_effect"));
  Program version("caffeine", {"-version"});
  EXPECT_EQ(version.status(), 0);
  EXPECT_THAT(version.out(), testing::EndsWith("version 1.0.0\n"));
}

TEST(CommandLine, MistakesGetOneLine) {
  expect_refusal({"caffeine", {}}, "no command");
  expect_refusal({"caffeine", {"trian"}}, "unknown command \"trian\"");
  expect_refusal({"caffeine", {"train", "solver.prototxt"}}, "solver.prototxt");
  expect_refusal({"caffeine", {"train"}}, "--solver");
  expect_refusal({"caffeine", {"time", "--model", "absent.prototxt"}}, "absent.prototxt");
  expect_refusal({"caffeine", {"convert", "images"}}, "IMAGES LABELS DB");
  EXPECT_EQ(Program("caffeine", {"train", "--no_such_flag"}).status(), 1);
}

TEST(CommandLine, ASolverThatAsksForAnAbsentGpuIsToldOfTheCpuFlag) {
  const test::SmallProject project;
  const std::string solver = project.solver("max_iter: 1 solver_mode: GPU device_id: 99");
  expect_refusal({"caffeine", {"train", "--solver", solver}}, "--cpu");
  EXPECT_EQ(Program("caffeine", {"train", "--solver", solver, "--cpu"}).status(), 0);
  expect_refusal({"caffeine", {"train", "--solver", solver, "--gpu=0,1"}}, "2 GPUs");
}

TEST(CommandLine, ConvertsOnce) {
  const test::SmallProject project;
  const std::vector<std::string> arguments{"convert", project.path("images.idx"),
                                           project.path("labels.idx"), project.path("new")};
  EXPECT_THAT(Program("caffeine", arguments).log(), HasSubstr("Wrote 11 records"));
  expect_refusal({"caffeine", arguments}, "exists");
}

TEST(CommandLine, AFailedSnapshotLeavesTheOldPair) {
  const test::SmallProject project;
  project.edit_net("num_output: 3", "num_output: 300");
  const std::string solver = project.solver("max_iter: 1");
  ASSERT_EQ(Program("caffeine", {"train", "--solver", solver}).status(), 0);
  const auto pair = [&] {
    return project.read("run_iter_1.caffemodel") + project.read("run_iter_1.solverstate");
  };
  const std::string before = pair();
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{20'000, usual.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  Program again("caffeine", {"train", "--solver", solver, "--seed=2"});
  setrlimit(RLIMIT_FSIZE, &usual);
  expect_refusal(std::move(again), "File too large");
  EXPECT_TRUE(pair() == before);
}

TEST(Conformance, ReportsAWrongResult) {
  const test::TempDir folder;
  for (const char* name : {"relu.prototxt", "relu.caffemodel", "sigmoid.caffemodel"}) {
    std::filesystem::copy(test::source_path("tests/conformance/") + name, folder.path(name));
  }
  folder.write("sigmoid.prototxt", folder.read("relu.prototxt"));
  folder.write("cases.tsv", "name\tkind\nrelu\tnet\nsigmoid\tnet\n");
  Program all("conformance", {folder.path()});
  EXPECT_EQ(all.status(), 1);
  EXPECT_THAT(all.out(), MatchesRegex("FAILED sigmoid: .*@out.*\n1 passed, 1 failed\n"));
  Program chosen("conformance", {folder.path(), "--cases=re*"});
  EXPECT_EQ(chosen.status(), 0);
  EXPECT_EQ(chosen.out(), "1 passed, 0 failed\n");
}

class Cli : public test::OnEachDevice {
 protected:
  static Program run(std::vector<std::string> arguments) {
    arguments.emplace_back(device().is_gpu() ? "--gpu=0" : "--cpu");
    return {"caffeine", arguments};
  }
  Program train(const std::string& fields, const std::string& flag = "--level=0") const {
    return run({"train", "--solver", project.solver(fields), flag});
  }
  std::string trained_weights() const {
    EXPECT_EQ(train("max_iter: 2").status(), 0);
    return "--weights=" + project.path("run_iter_2.caffemodel");
  }

  test::SmallProject project;
  std::string model = "--model=" + project.path("net.prototxt");
  std::string lenet = "--model=" + test::source_path("benchmarks/nets/lenet.prototxt");
};
INSTANTIATE_ON_EACH_DEVICE(Cli);

// A pattern for these messages on consecutive lines, with N for a number.
std::string lines(const std::vector<std::string>& messages) {
  std::string pattern;
  for (const std::string& message : messages) {
    pattern += std::string("I") + kPrefix;
    for (const char c : message) {
      pattern += c == 'N'                           ? "[0-9.e+-]+"
                 : c == '@'                         ? "[^\n]*"
                 : c == '(' || c == ')' || c == '*' ? std::string{'\\', c}
                                                    : std::string{c};
    }
    pattern += '\n';
  }
  return pattern;
}

TEST_P(Cli, TrainLogsAsCaffeDoes) {
  // These test batches cover the 11 records evenly, so no warning comes between the lines.
  Program program = train("max_iter: 2 display: 2 test_iter: 11 test_interval: 2");
  EXPECT_EQ(program.status(), 0);
  EXPECT_THAT(program.log(), HasSubstr(device().is_gpu() ? ", tf32" : "Using CPU, fp32"));
  EXPECT_THAT(program.log(),
              ContainsRegex(lines(
                  {"Starting Optimization", "Solving small", "Learning Rate Policy: step",
                   "Iteration 0, Testing net (#0)", "    Test net output #0: accuracy = N",
                   "    Test net output #1: loss = N (* 1 = N loss)",
                   "Iteration 0 (N iter/s, Ns/1 iters), loss = N",
                   "    Train net output #0: loss = N (* 1 = N loss)", "Iteration 0, lr = 0.05",
                   "Snapshotting to binary proto file @run_iter_2.caffemodel",
                   "Snapshotting solver state to binary proto file @_2.solverstate",
                   "Iteration 2, loss = N", "Iteration 2, Testing net (#0)", "@", "@",
                   "Optimization Done.", "Optimization Done."})));
}

TEST_P(Cli, AProgressBarReplacesTheIterationLines) {
  const std::string log = train("max_iter: 20 display: 3", "--progress").log();
  EXPECT_THAT(log, ContainsRegex("\n100% \\|#+\\| 20/20 [^\n]*\n"));
  EXPECT_THAT(log, Not(ContainsRegex("Iteration|\r")));
}

TEST_P(Cli, SighupSnapshotsAndSigintStops) {
  Program program = train("max_iter: 1000000000");
  ASSERT_TRUE(program.logs("Solving"));
  program.signal(SIGHUP);
  ASSERT_TRUE(program.logs("Snapshotting solver state"));
  program.signal(SIGINT);
  EXPECT_EQ(program.status(), 0);
  EXPECT_THAT(program.log(),
              ContainsRegex(lines({"Optimization stopped early.", "Optimization Done."})));
}

TEST_P(Cli, SigtermSnapshotsAndFails) {
  Program program = train("max_iter: 1000000000 snapshot_after_train: false");
  ASSERT_TRUE(program.logs("Solving"));
  program.signal(SIGTERM);
  EXPECT_EQ(program.status(), 143);
  EXPECT_THAT(program.log(), HasSubstr("Snapshotting solver state"));
}

TEST_P(Cli, ABadLabelStopsTraining) {
  project.edit_net("num_output: 3", "num_output: 2");
  expect_refusal(train("max_iter: 5"), "label");
  EXPECT_FALSE(project.has("run_iter_5.caffemodel"));
}

TEST_P(Cli, TestLogsMeans) {
  Program program = run({"test", model, trained_weights(), "--iterations=2"});
  EXPECT_EQ(program.status(), 0);
  EXPECT_THAT(program.log(),
              ContainsRegex(lines({"Running for 2 iterations.", "Batch 0, accuracy = N", "@", "@",
                                   "Batch 1, loss = N", "Loss: N", "accuracy = N",
                                   "loss = N (* 1 = N loss)"})));
}

TEST_P(Cli, TestCanScoreEachRecordOnce) {
  const std::string weights = trained_weights();
  EXPECT_THAT(run({"test", model, weights, "--iterations=2"}).log(),
              HasSubstr("scores 8 records, but the data has 11"));
  Program once = run({"test", model, weights, "--each_record_once"});
  EXPECT_EQ(once.status(), 0);
  EXPECT_THAT(once.log(), HasSubstr("Running for 3 iterations."));
  EXPECT_THAT(once.log(), Not(HasSubstr("but the data has")));
}

TEST_P(Cli, ARenamedLayerStopsTestAndWarnsTrain) {
  const std::string weights = trained_weights();
  project.edit_net("name: \"score\"", "name: \"new_head\"");
  expect_refusal(run({"test", model, weights}), "new_head");
  Program tuning = train("max_iter: 1", weights);
  EXPECT_EQ(tuning.status(), 0);
  EXPECT_THAT(tuning.log(), HasSubstr("Ignoring source layer score"));
  EXPECT_THAT(tuning.log(), ContainsRegex("\nW[^\n]*new_head"));
}

TEST_P(Cli, WarnsOfHiddenLayersWithoutAFiller) {
  project.edit_net("weight_filler { type: \"xavier\" }", "");
  EXPECT_THAT(train("max_iter: 1").log(), Not(HasSubstr("weight_filler")));
  project.edit_net("weight_filler { type: \"msra\" }", "");
  EXPECT_THAT(train("max_iter: 1").log(), ContainsRegex("\nW[^\n]*\"conv\"[^\n]*weight_filler"));
}

TEST_P(Cli, TimePrintsJson) {
  for (const auto& [flag, task, last_stage] :
       {std::tuple("--update", "train", "update"), std::tuple("--phase=TEST", "infer", "forward"),
        std::tuple("--phase=TRAIN", "forward-backward", "backward")}) {
    Program program = run({"time", lenet, "--json", "--batch=3", "--iterations=7", flag});
    ASSERT_EQ(program.status(), 0) << program.log();
    EXPECT_THAT(program.log(), ContainsRegex("]      relu6\tforward: [0-9.e-]+ ms\\.\n"));
    EXPECT_THAT(program.log(), ContainsRegex(lines({"Average Forward pass: N ms."})));
    google::protobuf::Struct json;
    ASSERT_TRUE(google::protobuf::util::JsonStringToMessage(program.out(), &json).ok());
    const auto& fields = json.fields();
    EXPECT_EQ(fields.at("task").string_value(), task);
    EXPECT_EQ(fields.at("batch").number_value(), 3);
    EXPECT_GT(fields.at("step_ms").number_value(), 0);
    EXPECT_GT(fields.at("setup_ms").number_value(), 0);
    EXPECT_GT(fields.at("peak_bytes").number_value(), 431'080 * 2);  // the weights
    EXPECT_THAT(program.out(), HasSubstr(fmt::format("\"stage\":\"{}\"", last_stage)));
    EXPECT_EQ(program.log().find("softmaxwithloss8") == std::string::npos,
              task == std::string("infer"));
  }
}

TEST_P(Cli, InspectPrintsShapesAndThePlan) {
  const std::string out = run({"inspect", lenet, "--update"}).out();
  EXPECT_THAT(
      out,
      ContainsRegex("convolution1 +Convolution +data +convolution1 64x20x24x24 +20x1x5x5, 20\n"));
  EXPECT_THAT(out, HasSubstr("431080 parameters"));
  EXPECT_THAT(out, HasSubstr("Plan for " + device().name()));
}

TEST_P(Cli, CheckPassesEachLayer) {
  project.edit_net("type: \"ReLU\"", "type: \"Power\" power_param { power: 0.5 shift: -2 }");
  Program program = run({"check", model});
  EXPECT_EQ(program.status(), 0) << program.log();
  EXPECT_THAT(program.out(), HasSubstr("skipped data"));
  EXPECT_THAT(program.out(), testing::EndsWith("7 passed, 0 failed\n"));
}

TEST_P(Cli, CheckFailsALayerThatIsDefinedNowhere) {
  project.edit_net("type: \"ReLU\"", "type: \"Power\" power_param { power: 0.5 shift: -1000 }");
  expect_refusal(run({"check", model}), "\"relu\"");
}

}  // namespace
}  // namespace caffeine
