#pragma once

#include <map>
#include <memory>
#include <vector>

#include "runtime/arena.hpp"
#include "runtime/program.hpp"

namespace caffeine {

// Gives a program its memory and runs it. On a GPU's tuned plan, a range of stages that is run more
// than once becomes a CUDA graph in which independent steps overlap.
class Executor {
 public:
  Executor(Program program, const Stream& stream, std::shared_ptr<Arena> arena);
  Executor(Program program, const Stream& stream);

  // Enqueues the steps of stages first to last, after the prepare stage if a source has changed.
  void run(Stage first = Stage::forward, Stage last = Stage::update);
  // Runs every stage, a step at a time; the mean milliseconds of each step.
  std::vector<double> time_steps(int repeats);
  // The mean milliseconds of back-to-back runs, warmed up and with no launch cost.
  double time_runs(int repeats);

  // The program keeps what it derives from this Blob up to date when it writes it.
  void maintains_copies_of(const Tensor& source) { maintained_.push_back(source.buffer.get()); }

  const Program& program() const { return program_; }
  size_t arena_bytes() const { return layout_.bytes; }

 private:
  using Launch = std::function<void()>;
  // The steps of a range of stages.
  struct Pass {
    std::vector<const Step*> steps;
    std::map<Buffer*, Buffer::Use> blobs;
    std::vector<Launch> launches;  // empty until captured
    uint64_t addresses = 0;        // the value of address_changes_ at the last run
  };

  Pass& pass_for(Stage first, Stage last);
  void bind(const Pass& pass);
  void prepare();
  void run_now(const Step& step, const Pass& pass);
  Launch capture(std::span<const gpu::GraphTask> tasks);
  void capture(Pass& pass);
  Launch in_sequence(const std::function<void(const Stream&)>& work, bool capturable);

  Program program_;
  Stream stream_;
  std::unique_ptr<Stream> capture_stream_;
  std::shared_ptr<Arena> arena_;
  ArenaLayout layout_;
  char* arena_base_ = nullptr;
  uint64_t address_changes_ = 1;
  std::map<std::pair<Stage, Stage>, Pass> passes_;
  std::map<const Buffer*, uint64_t> prepared_versions_;
  std::vector<const Buffer*> maintained_;
};

}  // namespace caffeine
