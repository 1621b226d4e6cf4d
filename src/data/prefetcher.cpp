#include "data/prefetcher.hpp"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <vector>

#include "core/allocator.hpp"
#include "core/require.hpp"

namespace caffeine::data {

BatchBuffer::BatchBuffer(Device device, size_t bytes)
    : device_(device), capacity_(bytes), memory_(allocate_host(device, bytes)) {}

uint8_t* BatchBuffer::resize(size_t bytes) {
  if (bytes > capacity_) *this = BatchBuffer(device_, bytes + bytes / 4);
  batch_ = {memory_.get(), bytes};
  return static_cast<uint8_t*>(memory_.get());
}

// Each buffer goes round: free, being filled, ready, held by the caller.
class Prefetcher::Queue {
 public:
  Queue(Device device, size_t bytes, size_t depth) {
    // Waking the thread costs a small net a good part of its step. So small batches get extra
    // buffers, and the thread sleeps until half of those are free.
    constexpr size_t kHeld = 3, kMostExtra = 32, kExtraBytes = size_t{4} << 20;
    const size_t extra = std::min(kExtraBytes / bytes, kMostExtra);
    worth_waking_ = std::max<size_t>(extra / 2, 1);
    while (buffers_.size() < kHeld + depth + extra) {
      free_.push_back(&buffers_.emplace_back(device, bytes));
    }
  }

  void produce(const std::function<void(BatchBuffer&)>& fill) {
    std::unique_lock lock(mutex_);
    while (!error_) {
      has_free_.wait(lock, [&] { return stopped_ || !free_.empty(); });
      if (stopped_) return;
      BatchBuffer* buffer = free_.back();
      free_.pop_back();
      lock.unlock();
      try {
        fill(*buffer);
        lock.lock();
        ready_.push_back(buffer);
      } catch (...) {
        if (!lock) lock.lock();
        error_ = std::current_exception();
      }
      has_ready_.notify_one();
    }
  }

  BatchBuffer* take() {
    std::unique_lock lock(mutex_);
    if (ready_.empty()) {
      require(held_ < buffers_.size(), "all {} batches are in use; release one first", held_);
      has_free_.notify_one();
      has_ready_.wait(lock, [&] { return error_ || !ready_.empty(); });
      if (ready_.empty()) std::rethrow_exception(error_);
    }
    BatchBuffer* buffer = ready_.front();
    ready_.pop_front();
    ++held_;
    return buffer;
  }

  void release(BatchBuffer* buffer) {
    std::unique_lock lock(mutex_);
    --held_;
    free_.push_back(buffer);
    if (free_.size() != worth_waking_) return;
    lock.unlock();
    has_free_.notify_one();
  }

  void stop() {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    has_free_.notify_one();
  }

 private:
  std::deque<BatchBuffer> buffers_;
  size_t worth_waking_;

  std::mutex mutex_;
  std::condition_variable has_free_;
  std::condition_variable has_ready_;
  std::vector<BatchBuffer*> free_;
  std::deque<BatchBuffer*> ready_;
  size_t held_ = 0;
  bool stopped_ = false;
  std::exception_ptr error_;
};

Prefetcher::Prefetcher(Device device, size_t bytes, size_t depth,
                       std::function<void(BatchBuffer&)> fill)
    : queue_(std::make_shared<Queue>(device, bytes, depth)),
      thread_(&Queue::produce, queue_, std::move(fill)) {}

Prefetcher::~Prefetcher() {
  queue_->stop();
  thread_.join();
}

std::shared_ptr<const RawBatch> Prefetcher::next() {
  BatchBuffer* buffer = queue_->take();
  return {&buffer->batch(), [queue = queue_, buffer](const RawBatch*) { queue->release(buffer); }};
}

}  // namespace caffeine::data
