#include "solver/solver_nets.hpp"

#include <algorithm>
#include <sstream>

#include "core/require.hpp"

namespace caffeine {
namespace {

NetDefinition shared_net_of(const SolverParameter& solver, const std::string& file) {
  return solver.has_net() ? ReadNet(solver.net()) : DefineNet(solver.net_param(), file);
}

// The solver's state beats the net's own, which beats the phase.
void apply_state(NetDefinition& net, Phase phase, const caffe::NetState& from_solver) {
  caffe::NetState& state = *net.param.mutable_state();
  if (!state.has_phase()) state.set_phase(phase);
  state.MergeFrom(from_solver);
}

}  // namespace

NetDefinition train_net_of(const SolverParameter& solver, const std::string& file) {
  const int named = solver.has_net() + solver.has_net_param() + solver.has_train_net() +
                    solver.has_train_net_param();
  require(named == 1, "{} of net, net_param, train_net and train_net_param are set; expected 1",
          named);
  NetDefinition net = solver.has_train_net()         ? ReadNet(solver.train_net())
                      : solver.has_train_net_param() ? DefineNet(solver.train_net_param(), file)
                                                     : shared_net_of(solver, file);
  apply_state(net, TRAIN, solver.train_state());
  return net;
}

std::vector<NetDefinition> test_nets_of(const SolverParameter& solver, const std::string& file) {
  const int own = solver.test_net_param_size() + solver.test_net_size();
  // test_each_record_once needs no test_iter but to ask for several nets from one definition.
  const bool implied = solver.test_each_record_once() && solver.test_iter().empty();
  const int count =
      implied ? std::max({own, solver.test_state_size(), 1}) : solver.test_iter_size();
  const bool has_shared = solver.has_net() || solver.has_net_param();
  require(has_shared ? count >= own : count == own,
          "test_iter is given {} times for {} test nets; expected one for each", count, own);
  require(solver.test_state_size() == 0 || solver.test_state_size() == count,
          "test_state is given {} times for {} test nets; expected none, or one for each",
          solver.test_state_size(), count);
  require(count == 0 || solver.test_interval() > 0,
          "test_interval is {}; with a test net, expected at least 1", solver.test_interval());
  for (const int batches : solver.test_iter()) {
    require(batches > 0, "test_iter is {}; expected at least 1", batches);
  }

  std::vector<NetDefinition> nets;
  for (const NetParameter& param : solver.test_net_param()) nets.push_back(DefineNet(param, file));
  for (const std::string& net_file : solver.test_net()) nets.push_back(ReadNet(net_file));
  if (count > own) nets.resize(count, shared_net_of(solver, file));
  for (int i = 0; i < count; ++i) {
    apply_state(nets[i], TEST, solver.test_state_size() ? solver.test_state(i) : caffe::NetState());
  }
  return nets;
}

std::vector<std::string> split_list(const std::string& list) {
  std::vector<std::string> entries;
  std::istringstream stream(list);
  for (std::string entry; std::getline(stream, entry, ',');) {
    if (!entry.empty()) entries.push_back(entry);
  }
  return entries;
}

}  // namespace caffeine
