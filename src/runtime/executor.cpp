#include "runtime/executor.hpp"

#include <algorithm>
#include <unordered_set>

#include "core/require.hpp"
#include "runtime/schedule.hpp"

namespace caffeine {
namespace {

// Lets the step reach what it declared, and nothing else.
void run_step(const Step& step, const Stream& stream) {
  const auto declare = [&](Buffer::Use reads, Buffer::Use writes) {
    for (const Tensor& tensor : step.access.reads) tensor.buffer->declared = reads;
    for (const Tensor& tensor : step.access.writes) tensor.buffer->declared = writes;
  };
  declare(Buffer::Use::read, Buffer::Use::write);
  step.run(stream);
  declare(Buffer::Use::none, Buffer::Use::none);
}

bool on_host(const Step* step) { return step->on_host; }

}  // namespace

Executor::Executor(Program program, const Stream& stream, std::shared_ptr<Arena> arena)
    : program_(std::move(program)),
      stream_(stream),
      arena_(std::move(arena)),
      layout_(lay_out_arena(program_)) {}

Executor::Executor(Program program, const Stream& stream)
    : Executor(std::move(program), stream, std::make_shared<Arena>(stream.device())) {}

Executor::Pass& Executor::pass_for(Stage first, Stage last) {
  const auto [entry, is_new] = passes_.try_emplace({first, last});
  Pass& pass = entry->second;
  if (!is_new) return pass;
  for (const Step& step : program_.steps()) {
    if (step.stage < first || step.stage > last) continue;
    pass.steps.push_back(&step);
    for (const Tensor& tensor : step.access.reads) {
      if (tensor.buffer->storage) pass.blobs.try_emplace(tensor.buffer.get(), Buffer::Use::read);
    }
    for (const Tensor& tensor : step.access.writes) {
      if (tensor.buffer->storage) pass.blobs[tensor.buffer.get()] = Buffer::Use::write;
    }
  }
  return pass;
}

// Brings the Blobs to the device, and notes whether anything has moved.
void Executor::bind(const Pass& pass) {
  for (const auto& [buffer, use] : pass.blobs) {
    require(buffer->storage->capacity >= buffer->bytes,
            "a Blob has shrunk since the net was set up");
    void* address = use == Buffer::Use::write
                        ? buffer->storage->write(stream_.device())
                        : const_cast<void*>(buffer->storage->read(stream_.device()));
    void* before = std::exchange(buffer->address, address);
    if (before != nullptr && before != address) ++address_changes_;
  }
  char* base = arena_->reserve(layout_.bytes);
  if (base != std::exchange(arena_base_, base)) {
    for (const auto& [buffer, offset] : layout_.offsets) buffer->address = base + offset;
    ++address_changes_;
  }
}

void Executor::prepare() {
  const Pass& pass = pass_for(Stage::prepare, Stage::prepare);
  std::unordered_set<const Buffer*> changed;
  for (const auto& [buffer, use] : pass.blobs) {
    if (prepared_versions_[buffer] != buffer->storage->memory->version()) changed.insert(buffer);
  }
  if (changed.empty()) return;
  bind(pass);
  for (const Step* step : pass.steps) {
    if (std::ranges::none_of(step->access.reads, [&](const Tensor& source) {
          return changed.contains(source.buffer.get());
        })) {
      continue;
    }
    run_step(*step, stream_);
    for (const Tensor& result : step->access.writes) changed.insert(result.buffer.get());
  }
  for (const auto& [buffer, use] : pass.blobs) {
    prepared_versions_[buffer] = buffer->storage->memory->version();
  }
  stream_.synchronize();  // kernels may read constants before they wait for the kernel before them
}

void Executor::run_now(const Step& step, const Pass& pass) {
  run_step(step, stream_);
  // A custom layer may have taken Blobs to the CPU.
  if (step.on_host) bind(pass);
}

Executor::Launch Executor::capture(std::span<const gpu::GraphTask> tasks) {
  // Capturing an ordered stream would make every use of CUDA's default stream, by any thread, fail.
  if (!capture_stream_) {
    capture_stream_ = std::make_unique<Stream>(stream_.device(), Stream::Kind::independent);
  }
  return
      [replay = gpu::capture(capture_stream_->handle(), tasks), this] { replay(stream_.handle()); };
}

void Executor::capture(Pass& pass) {
  std::vector<Launch> launches;
  for (auto next = pass.steps.begin(); next != pass.steps.end();) {
    if (on_host(*next)) {
      launches.emplace_back([step = *next++, &pass, this] { run_now(*step, pass); });
      continue;
    }
    const auto limit = next + std::min<ptrdiff_t>(kMostStepsScheduled, pass.steps.end() - next);
    const std::span<const Step* const> segment(next, std::find_if(next, limit, on_host));
    std::vector<gpu::GraphTask> tasks;
    for (std::vector<int>& after : find_dependencies(segment)) {
      const Step* step = *next++;
      tasks.push_back({[=, this] { run_step(*step, *capture_stream_); }, after, step->urgent});
    }
    launches.push_back(capture(tasks));
  }
  pass.launches = std::move(launches);
}

void Executor::run(Stage first, Stage last) {
  const DeviceScope scope(stream_.device());
  prepare();
  Pass& pass = pass_for(first, last);
  bind(pass);
  const bool repeated = std::exchange(pass.addresses, address_changes_) == address_changes_;
  if (repeated && stream_.device().is_gpu() && program_.target().tuned) {
    if (pass.launches.empty()) capture(pass);
    for (const Launch& launch : pass.launches) launch();
  } else {
    pass.launches.clear();
    for (const Step* step : pass.steps) run_now(*step, pass);
  }
  for (const Buffer* buffer : maintained_) {
    prepared_versions_[buffer] = buffer->storage->memory->version();
  }
}

Executor::Launch Executor::in_sequence(const std::function<void(const Stream&)>& work,
                                       bool capturable) {
  if (!capturable || !stream_.device().is_gpu()) return [=, this] { work(stream_); };
  return capture({{gpu::GraphTask{[&] { work(*capture_stream_); }}}});
}

std::vector<double> Executor::time_steps(int repeats) {
  const DeviceScope scope(stream_.device());
  run();
  const Pass& pass = pass_for(Stage::forward, Stage::update);
  std::vector<Event> marks;
  for (size_t i = 0; i <= pass.steps.size(); ++i) marks.emplace_back(stream_.device(), true);
  const Launch launch = in_sequence(
      [&](const Stream& stream) {
        marks[0].record(stream);
        for (size_t i = 0; i < pass.steps.size(); ++i) {
          const Step& step = *pass.steps[i];
          step.on_host ? run_now(step, pass) : run_step(step, stream);
          marks[i + 1].record(stream);
        }
      },
      std::ranges::none_of(pass.steps, on_host));
  std::vector<double> ms(program_.steps().size());
  if (stream_.device().is_gpu()) launch();
  for (int repeat = 0; repeat < repeats; ++repeat) {
    launch();
    stream_.synchronize();
    for (size_t i = 0; i < pass.steps.size(); ++i) {
      ms[pass.steps[i] - program_.steps().data()] += marks[i + 1].ms_since(marks[i]) / repeats;
    }
  }
  return ms;
}

double Executor::time_runs(int repeats) {
  const DeviceScope scope(stream_.device());
  const Pass& pass = pass_for(Stage::forward, Stage::update);
  if (pass.addresses == 0) run();
  Event start(stream_.device(), true);
  Event end(stream_.device(), true);
  const Launch launch = in_sequence(
      [&](const Stream& stream) {
        start.record(stream);
        for (int repeat = 0; repeat < repeats; ++repeat) {
          for (const Step* step : pass.steps) run_step(*step, stream);
        }
        end.record(stream);
      },
      true);
  launch();  // a graph's first launch is slower
  launch();
  stream_.synchronize();
  return end.ms_since(start) / repeats;
}

}  // namespace caffeine
