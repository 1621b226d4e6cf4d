#include "runtime/arena.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "core/allocator.hpp"
#include "core/portable.hpp"

namespace caffeine {
namespace {

// Sharing orders two steps that could have overlapped on a GPU. So there, small buffers are never
// shared, and what a step that can lag (a weight gradient) used stays untouched a while longer.
constexpr size_t kLargestUnsharedOnGpu = size_t{1} << 20;
constexpr size_t kLagSteps = 6;

struct Life {
  Buffer* buffer;
  size_t first;
  size_t last;
  size_t offset = 0;
  bool used_in_backward = false;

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
        life.last = std::max(life.last, gpu && !steps[now].urgent ? now + kLagSteps : now);
      }
    }
  }
  for (Life& life : lives) {
    const bool shared = program.target().tuned ? !gpu || life.bytes() > kLargestUnsharedOnGpu
                                               : life.buffer->scratch;
    const bool saved = steps[life.first].stage == Stage::forward && life.used_in_backward;
    if (!shared || (saved && program.backward_repeats)) life.last = steps.size();
  }
  return lives;
}

// Best fit over a list of gaps, growing at the end when none is large enough.
class Gaps {
 public:
  size_t take(size_t bytes) {
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;
    }
    if (best == gaps_.end()) {
      const bool open_end =
          !gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == end_;
      best = open_end ? std::prev(gaps_.end()) : gaps_.emplace(end_, 0).first;
      best->second = bytes;
      end_ = best->first + bytes;
    }
    const auto [offset, size] = *best;
    gaps_.erase(best);
    if (size > bytes) gaps_.emplace(offset + bytes, size - bytes);
    return offset;
  }

  void give_back(size_t offset, size_t bytes) {
    auto next = gaps_.lower_bound(offset);
    if (next != gaps_.end() && next->first == offset + bytes) {
      bytes += next->second;
      next = gaps_.erase(next);
    }
    if (next != gaps_.begin() && std::prev(next)->first + std::prev(next)->second == offset) {
      std::prev(next)->second += bytes;
    } else {
      gaps_.emplace(offset, bytes);
    }
  }

  size_t end() const { return end_; }

 private:
  std::map<size_t, size_t> gaps_;  // offset to size
  size_t end_ = 0;
};

}  // namespace

ArenaLayout lay_out_arena(const Program& program) {
  ArenaLayout layout;
  Gaps gaps;
  std::multimap<size_t, Life> alive;  // by last use
  for (Life life : lives_of(program)) {
    for (; !alive.empty() && alive.begin()->first < life.first; alive.erase(alive.begin())) {
      gaps.give_back(alive.begin()->second.offset, alive.begin()->second.bytes());
    }
    if (life.bytes() > 0) {
      life.offset = gaps.take(life.bytes());
      alive.emplace(life.last, life);
    }
    layout.offsets.emplace_back(life.buffer, life.offset);
  }
  layout.bytes = gaps.end();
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
