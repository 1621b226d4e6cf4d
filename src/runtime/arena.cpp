#include "runtime/arena.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/allocator.hpp"
#include "core/portable.hpp"

namespace caffeine {
namespace {

// Sharing orders two steps that could have overlapped on a GPU. So there, small buffers are never
// shared, and what a step that can lag (a weight gradient) used stays untouched a while longer.
constexpr size_t kLargestUnsharedOnGpu = size_t{1} << 20;
constexpr size_t kLagSteps = 6;
constexpr size_t kLargestLagging = size_t{128} << 20;  // beyond this, one step fills the GPU anyway
constexpr size_t kMostBuffersPacked = 1 << 14;

struct Life {
  Buffer* buffer;
  size_t first;
  size_t last;
  size_t offset = 0;
  bool used_in_backward = false;
  bool shared = true;

  size_t bytes() const { return round_up(static_cast<int64_t>(buffer->bytes), kAlignment); }
};

std::vector<Life> lives_of(const Program& program) {
  const bool gpu = program.target().device.is_gpu();
  const std::vector<Step>& steps = program.steps();
  std::vector<Life> lives;
  std::unordered_map<Buffer*, size_t> index;
  for (size_t now = 0; now < steps.size(); ++now) {
    for (const auto* tensors : {&steps[now].access.reads, &steps[now].access.writes}) {
      for (const Tensor& tensor : *tensors) {
        Buffer* buffer = tensor.buffer.get();
        if (!buffer->in_arena()) continue;
        const auto [entry, is_new] = index.try_emplace(buffer, lives.size());
        if (is_new) lives.push_back({buffer, now, now});
        Life& life = lives[entry->second];
        life.used_in_backward = life.used_in_backward || steps[now].stage == Stage::backward;
        const bool lags = gpu && !steps[now].urgent && life.bytes() <= kLargestLagging;
        life.last = std::max(life.last, lags ? now + kLagSteps : now);
      }
    }
  }
  for (Life& life : lives) {
    life.shared = program.target().tuned ? !gpu || life.bytes() > kLargestUnsharedOnGpu
                                         : life.buffer->scratch;
    const bool saved = steps[life.first].stage == Stage::forward && life.used_in_backward;
    if (saved && program.backward_repeats) life.last = steps.size();
  }
  return lives;
}

// The lowest offset at which `life` meets none of the placed buffers, which are ordered by offset.
size_t lowest_fit(const Life& life, const std::vector<Life>& placed) {
  size_t offset = 0;
  for (const Life& other : placed) {
    if (other.last < life.first || life.last < other.first) continue;
    if (offset + life.bytes() <= other.offset) break;
    offset = std::max(offset, other.offset + other.bytes());
  }
  return offset;
}

}  // namespace

// Largest first, which leaves few holes. Its cost is quadratic, so the buffers that are never
// shared, and the smallest of a huge net, simply follow the others.
ArenaLayout lay_out_arena(const Program& program) {
  std::vector<Life> lives = lives_of(program);
  std::ranges::stable_sort(lives, std::greater(),
                           [](const Life& life) { return std::pair(life.shared, life.bytes()); });
  ArenaLayout layout;
  std::vector<Life> placed;
  for (Life& life : lives) {
    life.offset = layout.bytes;
    if (life.shared && placed.size() < kMostBuffersPacked) {
      life.offset = lowest_fit(life, placed);
      placed.insert(std::ranges::upper_bound(placed, life.offset, {}, &Life::offset), life);
    }
    layout.offsets.emplace_back(life.buffer, life.offset);
    layout.bytes = std::max(layout.bytes, life.offset + life.bytes());
  }
  return layout;
}

char* Arena::reserve(size_t bytes) {
  if (!memory_ || bytes > bytes_) {
    memory_.reset();  // first, so that old and new need not both fit
    memory_ = allocate(device_, bytes);
    bytes_ = bytes;
  }
  return static_cast<char*>(memory_.get());
}

}  // namespace caffeine
