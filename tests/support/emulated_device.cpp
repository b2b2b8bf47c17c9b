#include <tutti/runtime/cuda/kernel.h>
#include <tutti/tests/support/emulated_device.h>

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <deque>
#include <thread>
#include <vector>

namespace tutti::test {
namespace {

using cuda::Word;

/// What the lanes of one block share.
struct Meeting {
  explicit Meeting(int lanes) { ::pthread_barrier_init(&barrier, nullptr, lanes); }
  Meeting(const Meeting&) = delete;
  Meeting& operator=(const Meeting&) = delete;
  ~Meeting() { ::pthread_barrier_destroy(&barrier); }

  pthread_barrier_t barrier{};
  std::atomic<bool> vetoed;  // for good: the kernel ends after a veto
};

class Lane {
 public:
  Lane(Meeting& meeting, int block, int lane, int lanes)
      : meeting_(meeting), block_(block), lane_(lane), lanes_(lanes) {}

  int index() const { return block_; }
  int lane() const { return lane_; }
  int lanes() const { return lanes_; }
  void barrier() { ::pthread_barrier_wait(&meeting_.barrier); }

  bool all(bool vote) {
    if (!vote) meeting_.vetoed.store(true, std::memory_order_relaxed);
    barrier();
    const bool passed = !meeting_.vetoed.load(std::memory_order_relaxed);
    barrier();  // or a quick lane's next veto could reach a slow one now
    return passed;
  }

  static Word load_acquire(Word& word) {
    return std::atomic_ref(word).load(std::memory_order_acquire);
  }
  static void store_release(Word& word, Word value) {
    std::atomic_ref(word).store(value, std::memory_order_release);
  }
  static bool aborted(Word& word) {
    return std::atomic_ref(word).load(std::memory_order_relaxed) != 0;
  }
  static void abort(Word& word) { std::atomic_ref(word).store(1, std::memory_order_relaxed); }
  static void relax() { std::this_thread::yield(); }

  static std::uint64_t nanoseconds() {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  }

 private:
  Meeting& meeting_;
  int block_;
  int lane_;
  int lanes_;
};

}  // namespace

std::shared_ptr<std::byte> EmulatedDevice::allocate(std::size_t bytes) {
  const std::shared_ptr<std::byte> memory = make_cpu_engine()->allocate(bytes);
  const std::scoped_lock lock(mutex_);
  allocations_[memory.get()] = bytes;
  return {memory.get(), [this, memory](const std::byte* address) {
            const std::scoped_lock relock(mutex_);
            allocations_.erase(address);
          }};
}

void EmulatedDevice::copy(void* to, const void* from, std::size_t bytes) {
  std::memcpy(to, from, bytes);
}

std::shared_ptr<Word> EmulatedDevice::allocate_mapped_word() { return std::make_shared<Word>(); }

bool EmulatedDevice::reaches(const void* address) {
  const std::scoped_lock lock(mutex_);
  const auto above = allocations_.upper_bound(address);
  if (above == allocations_.begin()) return false;
  const auto [start, bytes] = *std::prev(above);
  return std::less<>()(static_cast<const std::byte*>(address),
                       static_cast<const std::byte*>(start) + bytes);
}

void EmulatedDevice::launch(const cuda::Launch& launch, int blocks, int lanes) {
  lanes_asked = lanes;
  std::deque<Meeting> meetings;
  std::vector<std::jthread> threads;
  for (int block = 0; block < blocks; ++block) {
    Meeting& meeting = meetings.emplace_back(emulated_lanes);
    for (int lane = 0; lane < emulated_lanes && block != dead_block; ++lane)
      threads.emplace_back(
          [&launch, policy = Lane(meeting, block, lane, emulated_lanes)]() mutable {
            cuda::interpret(launch, policy);
          });
  }
}

}  // namespace tutti::test
