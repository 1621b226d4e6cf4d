#include "cli/signals.hpp"

#include <gflags/gflags.h>

#include <atomic>
#include <csignal>

#include "core/require.hpp"

DEFINE_string(sigint_effect, "stop", "train: what SIGINT does: stop (default), snapshot or none");
DEFINE_string(sighup_effect, "snapshot",
              "train: what SIGHUP does: stop, snapshot (default) or none");

namespace caffeine::tools {
namespace {

constexpr int kSnapshot = 1;
constexpr int kStop = 2;

int sigint_effect = 0;
int sighup_effect = 0;
std::atomic<int> pending = 0;
std::atomic<bool> got_sigterm = false;

int parse_effect(const char* flag, const std::string& effect) {
  if (effect == "stop") return kStop;
  if (effect == "snapshot") return kSnapshot;
  require(effect == "none", "--{} is \"{}\"; expected stop, snapshot or none", flag, effect);
  return 0;
}

void on_signal(int signal) {
  if (signal == SIGTERM) got_sigterm = true;
  pending |= signal == SIGINT   ? sigint_effect
             : signal == SIGHUP ? sighup_effect
                                : kSnapshot | kStop;
}

}  // namespace

void catch_signals() {
  sigint_effect = parse_effect("sigint_effect", FLAGS_sigint_effect);
  sighup_effect = parse_effect("sighup_effect", FLAGS_sighup_effect);
  for (const int signal : {SIGINT, SIGHUP, SIGTERM}) std::signal(signal, on_signal);
}

SolverAction signalled_action() {
  switch (pending.exchange(0)) {
    case 0: return SolverAction::none;
    case kSnapshot: return SolverAction::snapshot;
    case kStop: return SolverAction::stop;
    default: return SolverAction::snapshot_and_stop;
  }
}

bool terminated() { return got_sigterm; }

}  // namespace caffeine::tools
