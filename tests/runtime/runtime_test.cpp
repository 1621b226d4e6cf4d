#include <random>

#include "runtime/executor.hpp"
#include "runtime/schedule.hpp"
#include "support/devices.hpp"

namespace caffeine::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Step step(std::vector<Tensor> reads, std::vector<Tensor> writes) {
  return {"step", {std::move(reads), std::move(writes)}, [](const Stream& /*stream*/) {}};
}

std::vector<std::vector<int>> dependencies_of(const Program& program) {
  static std::vector<char> arena;
  const ArenaLayout layout = lay_out_arena(program);
  arena.resize(layout.bytes);
  for (const auto& [buffer, offset] : layout.offsets) buffer->address = arena.data() + offset;
  std::vector<const Step*> steps;
  for (const Step& each : program.steps()) steps.push_back(&each);
  return find_dependencies(steps);
}

TEST(Arena, NeverOverlapsBuffersThatAreAliveTogether) {
  std::mt19937 random(1);
  Program program({});
  std::vector<Tensor> tensors;
  std::map<const Buffer*, std::pair<int, int>> lives;
  size_t total = 0;
  for (int now = 0; now < 300; ++now) {
    tensors.push_back(program.temporary({static_cast<int64_t>(1 + random() % 5000)}, {}));
    const Tensor& source = tensors[std::max<int>(0, now - static_cast<int>(random() % 12))];
    program.add(step({source}, {tensors.back()}));
    lives[tensors.back().buffer.get()] = {now, now};
    lives[source.buffer.get()].second = now;
    total += tensors.back().bytes();
  }
  const ArenaLayout layout = lay_out_arena(program);
  EXPECT_LT(layout.bytes, total / 10);
  for (const auto& [a, a_offset] : layout.offsets) {
    for (const auto& [b, b_offset] : layout.offsets) {
      if (a == b || lives[a].second < lives[b].first || lives[b].second < lives[a].first) continue;
      ASSERT_TRUE(a_offset + a->bytes <= b_offset || b_offset + b->bytes <= a_offset);
    }
  }
}

TEST(Schedule, OrdersWritersAgainstAllButLetsReadersAndSlicesOverlap) {
  Program program({.tuned = false});
  const Tensor x = program.temporary({4}, {});
  const Tensor joined = program.temporary({2, 24, 3, 3}, {DType::bf16, Layout::channels_last});
  program.add(step({}, {x}));
  program.add(step({x}, {joined.slice(0, 8)}));
  program.add(step({x}, {joined.slice(8, 16)}));
  program.add(step({joined.slice(16, 8)}, {}));
  program.add(step({joined}, {x}));
  EXPECT_THAT(dependencies_of(program), ElementsAre(IsEmpty(), ElementsAre(0), ElementsAre(0),
                                                    ElementsAre(2), ElementsAre(2, 1)));
}

TEST(Schedule, OrdersStepsWhoseBuffersShareMemory) {
  Program program({});
  program.add(step({}, {program.temporary({64}, {})}));
  program.add(step({}, {program.temporary({64}, {})}));
  EXPECT_THAT(dependencies_of(program), ElementsAre(IsEmpty(), ElementsAre(0)));
}

TEST(Executor, RefusesAnAccessThatAStepDidNotDeclare) {
  Program program({});
  const Tensor x = program.temporary({4}, {});
  program.add({"cheat", {{x}, {}}, [x](const Stream& /*stream*/) { x.mutable_data(); }});
  EXPECT_THROW(Executor(std::move(program), Stream({})).run(), std::logic_error);
}

TEST(Executor, DerivesFromAConstantOnlyAfterItChanges) {
  Blob source({1});
  Program program({});
  const Tensor constant = program.data_of(source);
  constant.buffer->constant = true;
  int runs = 0;
  program.derive({"derive", {{constant}, {program.like(constant)}}, [&](const Stream& /*stream*/) {
                    ++runs;
                  }});
  Executor executor(std::move(program), Stream({}));
  executor.run();
  source.cpu_data();
  executor.run();
  EXPECT_EQ(runs, 1);
  source.mutable_cpu_data();
  executor.run();
  EXPECT_EQ(runs, 2);
}

}  // namespace
}  // namespace caffeine::test
