#include "solver/snapshot.hpp"

#include <glog/logging.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <map>

#include "core/allocator.hpp"
#include "core/require.hpp"
#include "io/files.hpp"
#include "io/hdf5_snapshots.hpp"
#include "net/net_impl.hpp"
#include "solver/preflight.hpp"

namespace caffeine {
namespace {

namespace fs = std::filesystem;

std::string prefix_of(const SolverParameter& param, const fs::path& solver_file) {
  if (param.snapshot_prefix().empty()) return fs::path(solver_file).replace_extension();
  std::error_code ignored;
  const fs::path prefix = param.snapshot_prefix();
  return fs::is_directory(prefix, ignored) ? prefix / solver_file.stem() : prefix;
}

bool exists(const std::string& file) { return access(file.c_str(), F_OK) == 0; }

void require_finite_weights(const Net& net, int iteration) {
  for (int i = 0; i < std::ssize(net.layers()); ++i) {
    for (const auto& blob : net.layers()[i]->blobs()) {
      if (std::ranges::all_of(blob->data_values(), [](double x) { return std::isfinite(x); })) {
        continue;
      }
      fail(
          "{}: its weights are not finite at iteration {}, so no snapshot is written; try a lower "
          "base_lr",
          net.layer_location(i), iteration);
    }
  }
}

void add_progress(SolverState& state, const NetProgress& progress) {
  caffe::NetProgressState& saved = *state.add_net_progress();
  saved.set_seed(progress.seed);
  saved.set_passes(progress.passes);
  saved.mutable_records_read()->Add(progress.records_read.begin(), progress.records_read.end());
}

void add_carried(caffe::NetProgressState& saved, Net& net) {
  for (const Blob* blob : net.impl().model.carried) blob->ToProto(saved.add_carried());
}

void restore_carried(const caffe::NetProgressState& saved, Net& net) {
  const Blobs& carried = net.impl().model.carried;
  for (int i = 0; i < std::ssize(carried); ++i) {
    const bool fits = i < saved.carried_size() && carried[i]->ShapeEquals(saved.carried(i));
    if (fits) carried[i]->FromProto(saved.carried(i), false);
    LOG_IF(WARNING, !fits) << "Recurrent state " << i
                           << " was not saved in this shape, so is not restored";
  }
}

// The state is staged first and named last, so a full disk cannot leave new weights beside an old
// state.
void write_pair(const NetParameter& weights, const SolverState& state,
                const std::string& state_file) {
  const std::string staged = io::temporary_beside(state_file);
  const auto write = [&](const auto& message, const std::string& file) {
    state_file.ends_with(".h5") ? io::write_hdf5(message, file) : WriteBinaryProto(message, file);
  };
  try {
    at(state_file, [&] { write(state, staged); });
    write(weights, state.learned_net());
    io::publish(staged, state_file);
  } catch (...) {
    unlink(staged.c_str());
    throw;
  }
}

// A pair is written into one folder, so the file beside the state is surer than the stored path.
std::string find_weights(const SolverState& state, const fs::path& state_file) {
  require(!state.learned_net().empty(), "it names no weights; expected a .solverstate file");
  std::string beside = state_file.parent_path() / fs::path(state.learned_net()).filename();
  if (exists(beside)) return beside;
  require(exists(state.learned_net()), "its weights are neither beside it nor at {}",
          state.learned_net());
  return state.learned_net();
}

}  // namespace

std::optional<std::string> latest_snapshot(const SolverParameter& param, const std::string& file) {
  const fs::path start = prefix_of(param, file) + "_iter_";
  const std::string stem = start.filename();
  std::map<std::pair<int, fs::file_time_type>, std::string> states;
  std::error_code ignored;  // a missing folder is reported before the first iteration
  for (const auto& entry :
       fs::directory_iterator(start.has_parent_path() ? start.parent_path() : ".", ignored)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(stem)) continue;
    int iteration = 0;
    const auto [rest, error] = std::from_chars(&name[stem.size()], &name[name.size()], iteration);
    const std::string_view suffix = rest;
    if (error != std::errc() || (suffix != ".solverstate" && suffix != ".solverstate.h5")) continue;
    states[{iteration, entry.last_write_time(ignored)}] = start.parent_path() / name;
  }
  if (states.empty()) return std::nullopt;
  const auto& [highest, latest] = *states.rbegin();
  const auto newest = std::ranges::max_element(states, {}, [](auto& s) { return s.first.second; });
  LOG_IF(WARNING, newest->first.second > highest.second)
      << latest << " has the highest iteration, but " << newest->second << " was written later";
  return latest;
}

Snapshots::Snapshots(const SolverParameter& param, const std::string& file, Net& net,
                     const Nets& test_nets, Trainer& trainer)
    : param_(param),
      prefix_(prefix_of(param, file)),
      net_(net),
      test_nets_(test_nets),
      trainer_(trainer) {}

void Snapshots::require_writable() const {
  require(!prefix_.empty(), "a snapshot needs a snapshot_prefix");
  const fs::path parent = fs::path(prefix_).parent_path();
  const std::string folder = parent.empty() ? "./" : parent / "";
  if (access(folder.c_str(), W_OK | X_OK) != 0) {
    fail("snapshot_prefix: cannot write into the folder {}: {}", folder, std::strerror(errno));
  }
  if (param_.snapshot_format() == SolverParameter::HDF5) return;
  size_t bytes = 0;
  for (const auto& layer : net_.layers()) {
    for (const auto& blob : layer->blobs()) bytes += blob->count() * size_of(blob->type());
  }
  if (param_.snapshot_diff()) bytes *= 2;
  size_t history_bytes = 0;
  for (const auto& blob : trainer_.history())
    history_bytes += blob->count() * size_of(blob->type());
  bytes = std::max(bytes, history_bytes);
  require(bytes < INT32_MAX,
          "a snapshot would take {}, but a binary proto file holds under 2 GiB; use "
          "snapshot_format: HDF5",
          describe_bytes(bytes));
}

std::string Snapshots::write(const std::vector<NetProgress>& test_progress) const {
  const Trainer::Progress progress = trainer_.progress();
  require_writable();
  require_finite_weights(net_, progress.iteration);
  const std::string stem = fmt::format("{}_iter_{}", prefix_, progress.iteration);
  const bool hdf5 = param_.snapshot_format() == SolverParameter::HDF5;
  std::string state_file = stem + (hdf5 ? ".solverstate.h5" : ".solverstate");

  NetParameter weights;
  net_.ToProto(&weights, param_.snapshot_diff());
  SolverState state;
  state.set_iter(progress.iteration);
  state.set_learned_net(stem + (hdf5 ? ".caffemodel.h5" : ".caffemodel"));
  state.set_current_step(progress.current_step);
  state.set_loss_scale(progress.loss_scale);
  state.set_steps_since_overflow(progress.steps_since_overflow);
  for (const auto& blob : trainer_.history()) blob->ToProto(state.add_history());
  add_progress(state, net_.progress());
  add_carried(*state.mutable_net_progress(0), net_);
  for (const NetProgress& test : test_progress) add_progress(state, test);

  if (exists(state.learned_net())) LOG(INFO) << "Replacing " << state.learned_net();
  const char* format = hdf5 ? "HDF5" : "binary proto";
  LOG(INFO) << "Snapshotting to " << format << " file " << state.learned_net();
  write_pair(weights, state, state_file);
  LOG(INFO) << "Snapshotting solver state to " << format << " file " << state_file;
  return state_file;
}

int Snapshots::restore(const std::string& state_file) const {
  SolverState state;
  if (state_file.ends_with(".h5")) {
    state = io::read_hdf5_state(state_file);
  } else {
    ReadBinaryProto(state_file, state);
  }
  at(state_file, [&] {
    const std::string weights_file = find_weights(state, state_file);
    require(state.iter() >= 0, "its iteration is {}; expected at least 0", state.iter());
    const auto& history = trainer_.history();
    require(state.history_size() == std::ssize(history),
            "it has {} history blobs, but this net and solver have {}", state.history_size(),
            history.size());
    for (int i = 0; i < state.history_size(); ++i) {
      require(history[i]->ShapeEquals(state.history(i)),
              "history blob {} has shape {}; expected {}", i, to_string(shape_of(state.history(i))),
              to_string(history[i]->shape()));
    }
    LOG(INFO) << "Restoring weights from " << weights_file;
    const std::vector<std::string> missing = load_weights(net_, {weights_file});
    require(missing.empty(), "{} has no weights for {}; to train a changed net, use --weights",
            weights_file, quoted_names(missing));
    for (int i = 0; i < state.history_size(); ++i) history[i]->FromProto(state.history(i), false);
    restore_progress(state, state_file);
    trainer_.restore(
        {.iteration = state.iter(),
         .current_step = state.current_step(),
         .loss_scale = state.has_loss_scale() ? state.loss_scale() : trainer_.progress().loss_scale,
         .steps_since_overflow = state.steps_since_overflow()});
  });
  return state.iter();
}

void Snapshots::restore_progress(const SolverState& state, const std::string& state_file) const {
  if (state.net_progress().empty()) {
    LOG(WARNING) << state_file << " holds no data position or random state, as Caffe's snapshots "
                 << "do not: data and random numbers start from the beginning";
    return;
  }
  restore_carried(state.net_progress(0), net_);
  for (int i = 0; i <= std::ssize(test_nets_); ++i) {
    Net& net = i == 0 ? net_ : *test_nets_[i - 1];
    if (i >= state.net_progress_size() ||
        state.net_progress(i).records_read_size() != std::ssize(net.progress().records_read)) {
      LOG(WARNING) << state_file << " was written with other data layers in "
                   << (i == 0 ? "the training net" : fmt::format("test net #{}", i - 1))
                   << ", whose data and random numbers start from the beginning";
      continue;
    }
    const caffe::NetProgressState& saved = state.net_progress(i);
    net.set_progress(
        {saved.seed(), saved.passes(), {saved.records_read().begin(), saved.records_read().end()}});
  }
}

}  // namespace caffeine
