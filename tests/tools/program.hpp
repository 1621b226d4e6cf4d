#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <thread>
#include <vector>

#include "support/temp_dir.hpp"

namespace caffeine::test {

// One run of a program that lies beside the test's own.
class Program {
 public:
  Program(const std::string& name, std::vector<std::string> arguments) {
    std::string file = std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
    std::vector<char*> argv{file.data()};
    for (std::string& argument : arguments) argv.push_back(argument.data());
    argv.push_back(nullptr);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 1, streams_.write("out", "").c_str(), O_WRONLY, 0);
    posix_spawn_file_actions_addopen(&actions, 2, streams_.write("log", "").c_str(), O_WRONLY, 0);
    const int error = posix_spawn(&pid_, file.c_str(), &actions, nullptr, argv.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error) throw std::system_error(error, std::generic_category(), file);
  }
  ~Program() {
    signal(SIGKILL);
    status();
  }

  // Waits for the end. Negative if a signal ended it.
  int status() {
    has_ended(0);
    return WIFEXITED(status_) ? WEXITSTATUS(status_) : -WTERMSIG(status_);
  }
  std::string out() {
    status();
    return streams_.read("out");
  }
  std::string log() {
    status();
    return streams_.read("log");
  }

  void signal(int number) const {
    if (!ended_) kill(pid_, number);
  }
  // False if the program ends or two minutes pass without logging the text.
  bool logs(const std::string& text) {
    for (int waited = 0; waited < 12'000; ++waited) {
      const bool ended = has_ended(WNOHANG);
      if (streams_.read("log").find(text) != std::string::npos) return true;
      if (ended) break;
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    return false;
  }

 private:
  bool has_ended(int options) {
    return ended_ = ended_ || waitpid(pid_, &status_, options) == pid_;
  }

  TempDir streams_;
  pid_t pid_ = 0;
  int status_ = 0;
  bool ended_ = false;
};

inline std::string source_path(const std::string& name) {
  const char* moved = std::getenv("CAFFEINE_SOURCE_DIR");
  return std::string(moved ? moved : CAFFEINE_SOURCE_DIR) + "/" + name;
}

}  // namespace caffeine::test
