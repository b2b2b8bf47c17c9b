// An event count built on a futex. Emulated threads sleep on it where GPU threads would spin,
// because hundreds of them share a few cores.
#pragma once

#include <atomic>
#include <cstdint>

namespace tutti::fake_cuda {

/// All accesses have relaxed memory order, so that an event adds no synchronization that could hide
/// a data race from ThreadSanitizer.
class FutexEvent {
 public:
  /// Returns the event for a memory word. The choice depends only on the word's offset in its page,
  /// so it is the same in every process that maps the word. Many words share an event.
  static FutexEvent& of(const void* word);

  std::uint32_t notify_count() const { return notify_count_.load(std::memory_order_relaxed); }
  void notify();

  /// Sleeps until notify_count() differs from `seen_count`, for at most 10 ms.
  void wait(std::uint32_t seen_count);

 private:
  std::atomic<std::uint32_t> notify_count_;
  std::atomic<int> sleepers_;
};

}  // namespace tutti::fake_cuda
