#include "caffeine/synced_memory.hpp"

#include <array>
#include <set>

#include "core/allocator.hpp"
#include "support/devices.hpp"

namespace caffeine {
namespace {

using Head = SyncedMemory::Head;

int on_cpu(const void* address) { return *static_cast<const int*>(address); }
void put_on_cpu(void* address, int value) { *static_cast<int*>(address) = value; }

int on_gpu(const void* address) {
  int value = -1;
  copy_bytes(Device::gpu(), &value, address, sizeof value);
  return value;
}
void put_on_gpu(void* address, int value) {
  copy_bytes(Device::gpu(), address, &value, sizeof value);
}

TEST(SyncedMemory, AllocatesZerosOnFirstUse) {
  const size_t before = memory_use(Device::cpu()).bytes;
  SyncedMemory memory(1024);
  EXPECT_EQ(memory.head(), Head::uninitialized);
  EXPECT_EQ(memory_use(Device::cpu()).bytes, before);
  const auto* bytes = static_cast<const char*>(memory.cpu_data());
  EXPECT_EQ(std::string(bytes, 1024), std::string(1024, '\0'));
  EXPECT_EQ(memory.head(), Head::at_cpu);
  EXPECT_EQ(memory_use(Device::cpu()).bytes, before + 1024);
  EXPECT_FALSE(memory.pinned());
}

TEST(SyncedMemory, KeepsItsAddressAndContents) {
  SyncedMemory memory(sizeof(int));
  void* address = memory.mutable_cpu_data();
  put_on_cpu(address, 7);
  EXPECT_EQ(memory.cpu_data(), address);
  EXPECT_EQ(on_cpu(memory.mutable_cpu_data()), 7);
  EXPECT_EQ(memory.head(), Head::at_cpu);
}

TEST(SyncedMemory, VersionChangesAtMutableAccessOnly) {
  SyncedMemory memory(sizeof(int)), other(sizeof(int));
  std::set<uint64_t> seen{other.version()};
  EXPECT_TRUE(seen.insert(memory.version()).second);
  memory.cpu_data();
  EXPECT_FALSE(seen.insert(memory.version()).second);
  for (SyncedMemory* written : {&memory, &other, &memory}) {
    written->mutable_cpu_data();
    EXPECT_TRUE(seen.insert(written->version()).second);
  }
}

TEST(SyncedMemory, DiscardedContentsThrowUntilWritten) {
  SyncedMemory memory(sizeof(int));
  put_on_cpu(memory.mutable_cpu_data(), 7);
  const uint64_t version = memory.version();
  memory.discard("not kept");
  EXPECT_NE(memory.version(), version);
  EXPECT_ERROR(memory.cpu_data(), "not kept");
  EXPECT_ERROR(memory.gpu_data(), "not kept");
  EXPECT_EQ(on_cpu(memory.mutable_cpu_data()), 0);
  EXPECT_EQ(on_cpu(memory.cpu_data()), 0);
}

TEST(SyncedMemory, BorrowsTheCallersBuffer) {
  int own = 7;
  SyncedMemory memory(sizeof own);
  memory.set_cpu_data(&own);
  EXPECT_EQ(memory.head(), Head::at_cpu);
  EXPECT_EQ(memory.cpu_data(), &own);
  EXPECT_EQ(own, 7);
  EXPECT_ERROR(memory.set_cpu_data(nullptr), "null pointer");
}

TEST(SyncedMemory, SurvivesAskingForAnAbsentGpu) {
  int own = 7;
  SyncedMemory memory(sizeof own, Device::gpu(gpu_count()));
  memory.set_cpu_data(&own);
  EXPECT_ERROR(memory.mutable_gpu_data(), "was asked for");
  EXPECT_EQ(memory.head(), Head::at_cpu);
  EXPECT_EQ(on_cpu(memory.cpu_data()), 7);
}

enum Access { read_cpu, write_cpu, read_gpu, write_gpu, kAccesses };

// Returns what the access found. A write then stores `value`.
int perform(SyncedMemory& memory, Access access, int value) {
  if (access == read_cpu) return on_cpu(memory.cpu_data());
  if (access == read_gpu) return on_gpu(memory.gpu_data());
  const bool cpu = access == write_cpu;
  void* address = cpu ? memory.mutable_cpu_data() : memory.mutable_gpu_data();
  const int found = cpu ? on_cpu(address) : on_gpu(address);
  cpu ? put_on_cpu(address, value) : put_on_gpu(address, value);
  return found;
}

// This covers each transition both before and after the two buffers exist.
TEST(SyncedMemory, EverySequenceOfFourAccessesSeesTheLastWriteOnGpu) {
  SKIP_WITHOUT_GPU();
  constexpr std::array<std::array<Head, kAccesses>, 4> kNext{{
      {Head::at_cpu, Head::at_cpu, Head::at_gpu, Head::at_gpu},  // from uninitialized
      {Head::at_cpu, Head::at_cpu, Head::synced, Head::at_gpu},  // from at_cpu
      {Head::synced, Head::at_cpu, Head::at_gpu, Head::at_gpu},  // from at_gpu
      {Head::synced, Head::at_cpu, Head::synced, Head::at_gpu},  // from synced
  }};
  for (int sequence = 0; sequence < 256; ++sequence) {
    SyncedMemory memory(sizeof(int));
    int last_write = 0;
    for (int step = 0; step < 4; ++step) {
      SCOPED_TRACE(testing::Message() << "sequence " << sequence << ", step " << step);
      const auto access = static_cast<Access>(sequence >> 2 * step & 3);
      const Head expected = kNext[static_cast<int>(memory.head())][access];
      const uint64_t version = memory.version();
      const bool writes = access == write_cpu || access == write_gpu;
      ASSERT_EQ(perform(memory, access, step + 1), last_write);
      ASSERT_EQ(memory.head(), expected);
      ASSERT_EQ(memory.version() != version, writes);
      if (writes) last_write = step + 1;
    }
  }
}

TEST(SyncedMemory, CopiesAgainAfterEachWriteOnGpu) {
  SKIP_WITHOUT_GPU();
  SyncedMemory memory(sizeof(int));
  for (const int value : {1, 2}) {
    put_on_cpu(memory.mutable_cpu_data(), value);
    EXPECT_EQ(on_gpu(memory.gpu_data()), value);
  }
  for (const int value : {3, 4}) {
    put_on_gpu(memory.mutable_gpu_data(), value);
    EXPECT_EQ(on_cpu(memory.cpu_data()), value);
  }
}

TEST(SyncedMemory, DoesNotCopyWhenSyncedOnGpu) {
  SKIP_WITHOUT_GPU();
  SyncedMemory memory(sizeof(int));
  void* stale = memory.mutable_cpu_data();
  put_on_cpu(stale, 1);
  memory.gpu_data();
  put_on_cpu(stale, 2);
  EXPECT_EQ(on_gpu(memory.gpu_data()), 1);
  EXPECT_EQ(on_cpu(memory.cpu_data()), 2);
}

TEST(SyncedMemory, DiscardClearsBothSidesOnGpu) {
  SKIP_WITHOUT_GPU();
  SyncedMemory memory(sizeof(int));
  put_on_cpu(memory.mutable_cpu_data(), 7);
  memory.gpu_data();
  memory.discard("not kept");
  EXPECT_EQ(on_gpu(memory.mutable_gpu_data()), 0);
  EXPECT_EQ(on_cpu(memory.cpu_data()), 0);
}

TEST(SyncedMemory, BorrowedBuffersAreTheNewestOnGpu) {
  SKIP_WITHOUT_GPU();
  const auto device_buffer = allocate(Device::gpu(), sizeof(int));
  put_on_gpu(device_buffer.get(), 7);
  int own = 8;
  SyncedMemory memory(sizeof(int));
  memory.cpu_data();
  memory.set_gpu_data(device_buffer.get());
  EXPECT_EQ(memory.head(), Head::at_gpu);
  EXPECT_EQ(on_cpu(memory.cpu_data()), 7);
  memory.set_cpu_data(&own);
  EXPECT_EQ(on_gpu(memory.gpu_data()), 8);
}

TEST(SyncedMemory, IsPinnedAndStaysOnGpu) {
  SKIP_WITHOUT_GPU();
  SyncedMemory memory(sizeof(int), Device::gpu());
  memory.cpu_data();
  EXPECT_TRUE(memory.pinned());
  memory.gpu_data();
  EXPECT_ERROR(memory.set_device(Device::gpu(1)), "on GPU 0 cannot be used on GPU 1");
}

}  // namespace
}  // namespace caffeine
