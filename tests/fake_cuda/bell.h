// Lets a thread sleep where a GPU's would spin, since hundreds of them share a few cores.
#pragma once

#include <atomic>
#include <cstdint>

namespace tutti::fake_cuda {

/// It orders no memory, and so hides no race.
class Bell {
 public:
  /// The same in every process that maps the word. Many words have one.
  static Bell& of(const void* word);

  std::uint32_t rings() const { return rings_.load(std::memory_order_relaxed); }
  void ring();

  /// Until it has rung more often than that, or for a few milliseconds.
  void await(std::uint32_t heard);

 private:
  std::atomic<std::uint32_t> rings_;
  std::atomic<int> sleepers_;
};

}  // namespace tutti::fake_cuda
