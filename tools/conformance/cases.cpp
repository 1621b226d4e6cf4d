#include "conformance/cases.hpp"

#include <algorithm>
#include <map>

#include "caffeine/solver.hpp"
#include "conformance/log_check.hpp"
#include "conformance/tensors.hpp"
#include "core/require.hpp"

namespace caffeine::conformance {
namespace {

using Keep = std::optional<std::vector<std::string>>;

// A plan fuses only what it need not keep, so both ways are run.
template <class Run>
void keeping_all_then_few(const Tensors& tensors, Run run) {
  at("keeping all blobs", [&] { run(Keep()); });
  std::vector<std::string> compared;
  for (const char* prefix : {"@out/", "@bottom_diff/"}) {
    for (const LayerWeights& entry : tensors.with_prefix(prefix)) compared.push_back(entry.name);
  }
  if (!tensors.with_prefix("@step_loss").empty()) compared.emplace_back("loss");
  at("keeping few blobs", [&] { run(Keep(compared)); });
}

Blob& blob_of(const Net& net, const std::string& name) {
  require(net.has_blob(name), "the net has no blob \"{}\"", name);
  return *net.blob_by_name(name);
}

void set_inputs(Net& net, const Tensors& tensors) {
  std::map<std::string, Blob> arrays;
  for (const LayerWeights& input : tensors.with_prefix("@in/")) {
    Blob& blob = blob_of(net, input.name);
    const bool is_input = std::ranges::count(net.input_blobs(), &blob) > 0;
    (is_input ? blob : arrays[input.name]).FromProto(input.blobs[0]);
  }
  if (!arrays.empty()) net.SetInputArrays(arrays["x"], arrays["label"]);
}

void check_forward(Net& net, const Tensors& tensors, size_t pass, double slack = 0) {
  net.Forward();
  const auto outputs = tensors.with_prefix("@out/");
  const auto losses = tensors.with_prefix("@loss");
  require(!outputs.empty() || !losses.empty(), "the case expects no output and no loss");
  for (const LayerWeights& output : outputs) {
    compare("@out/" + output.name, blob_of(net, output.name), Part::data, output.blobs.at(pass),
            slack);
  }
  for (const LayerWeights& loss : losses) {
    if (pass < loss.blobs.size()) compare("@loss", {net.loss()}, values_of(loss.blobs[pass]));
  }
}

void check_backward(Net& net, const Tensors& tensors) {
  const auto bottom_diffs = tensors.with_prefix("@bottom_diff/");
  const auto param_diffs = tensors.with_prefix("@param_diff/");
  if (bottom_diffs.empty() && param_diffs.empty()) return;
  for (const LayerWeights& top : tensors.with_prefix("@top_diff/")) {
    blob_of(net, top.name).set_diff_values(values_of(top.blobs[0]));
  }
  net.Backward();
  for (const LayerWeights& bottom : bottom_diffs) {
    compare("@bottom_diff/" + bottom.name, blob_of(net, bottom.name), Part::diff, bottom.blobs[0]);
  }
  compare_parameters("@param_diff/", net, Part::diff, param_diffs);
}

void check_parameters(const Net& net, const Tensors& tensors) {
  compare_parameters("@params_after/", net, Part::data, tensors.with_prefix("@params_after/"));
}

void run_net(const std::string& name, const Execution& execution) {
  const Tensors tensors(name + ".caffemodel");
  keeping_all_then_few(tensors, [&](const Keep& keep) {
    Net net(ReadNet(name + ".prototxt"), {execution, keep});
    net.CopyTrainedLayersFrom(tensors.weights());
    set_inputs(net, tensors);
    check_forward(net, tensors, 0);
    check_backward(net, tensors);
    check_parameters(net, tensors);
  });
}

void run_data(const std::string& name, const Execution& execution) {
  const double decoder_slack = name == "data_lmdb_jpeg" ? 3 : 0;  // in grey levels
  const Tensors tensors(name + ".caffemodel");
  Net net(ReadNet(name + ".prototxt"), {execution});
  for (size_t pass = 0; pass < 3; ++pass) {
    at(fmt::format("batch {}", pass), [&] { check_forward(net, tensors, pass, decoder_slack); });
  }
}

void run_solver(const std::string& name, const Execution& execution) {
  const Tensors tensors(name + ".caffemodel");
  std::vector<double> expected_losses;
  for (const LayerWeights& entry : tensors.with_prefix("@step_loss")) {
    for (const BlobProto& blob : entry.blobs) {
      std::ranges::copy(values_of(blob), std::back_inserter(expected_losses));
    }
  }
  keeping_all_then_few(tensors, [&](const Keep& keep) {
    Solver solver(name + ".solver.prototxt", {execution, keep});
    Net& net = *solver.net();
    net.CopyTrainedLayersFrom(tensors.weights());
    set_inputs(net, tensors);
    std::vector<double> losses;
    while (solver.iter() < solver.param().max_iter()) {
      solver.Step(1);
      losses.push_back(blob_of(net, "loss").data_values().at(0));
    }
    compare("@step_loss", losses, expected_losses);
    check_parameters(net, tensors);
  });
}

void run_snapshot(const std::string& name, const Execution& execution) {
  const std::string folder = "files/" + name + "/";
  const std::string file = folder + "solver.prototxt";
  SolverParameter param = ReadSolver(file);
  const char* suffix = param.snapshot_format() == SolverParameter::HDF5 ? ".h5" : "";
  const auto snapshot_file = [&](int iteration, const char* kind) {
    return fmt::format("{}_iter_{}.{}{}", param.snapshot_prefix(), iteration, kind, suffix);
  };
  const auto train = [&](const std::string& state, const char* result, const char* log_file) {
    const LogCheck log;
    Solver solver(param, {execution, std::vector<std::string>{}}, file);
    solver.Solve(state);
    // The closing pass has changed the net's running statistics since the snapshot.
    const Net& net = *solver.net();
    solver.net()->CopyTrainedLayersFrom(snapshot_file(param.max_iter(), "caffemodel"));
    compare_parameters("layer ", net, Part::data, ReadWeights(folder + result + suffix));
    log.compare_with(folder + log_file);
  };
  at("resumed", [&] {
    train(snapshot_file(param.snapshot(), "solverstate"), "resumed.caffemodel", "resume.txt");
  });
  param.add_weights(folder + "init.caffemodel");
  at("straight", [&] { train("", "straight.caffemodel", "train.txt"); });
}

void run_weights(const std::string& name, const Execution& execution) {
  const std::string folder = "files/" + name + "/";
  const Tensors tensors(folder + "io.caffemodel");
  for (const char* model :
       {"current.caffemodel", "v1.caffemodel", "double.caffemodel", "hdf5.caffemodel.h5"}) {
    Net net(ReadNet(folder + "net.prototxt"), {execution});
    net.CopyTrainedLayersFrom(folder + model);
    set_inputs(net, tensors);
    at(model, [&] { check_forward(net, tensors, 0); });
  }
}

}  // namespace

void run_case(const std::string& name, const std::string& kind, const Execution& execution) {
  if (kind == "net") return run_net(name, execution);
  if (kind == "data") return run_data(name, execution);
  if (kind == "solver") return run_solver(name, execution);
  if (kind == "snapshot") return run_snapshot(name, execution);
  require(kind == "weights", "its kind is \"{}\"; expected net, data, solver, snapshot or weights",
          kind);
  run_weights(name, execution);
}

}  // namespace caffeine::conformance
