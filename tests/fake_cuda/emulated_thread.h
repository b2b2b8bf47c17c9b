// Fake CUDA's implementation of cuda::BlockPolicy, with one host thread for each CUDA thread. Under
// ThreadSanitizer, a missing barrier, acquire or release shows up as a data race.
#pragma once

#include <tutti/runtime/cuda/device/block.h>
#include <tutti/tests/fake_cuda/fake_cuda.h>
#include <tutti/tests/fake_cuda/futex_event.h>

#include <pthread.h>

#include <atomic>
#include <source_location>
#include <span>
#include <vector>

namespace tutti::fake_cuda {

/// The state that the threads of one thread block share.
struct EmulatedBlock {
  static constexpr int warp_size = 2;

  explicit EmulatedBlock(const Settings& fake_settings);
  EmulatedBlock(const EmulatedBlock&) = delete;
  EmulatedBlock& operator=(const EmulatedBlock&) = delete;
  ~EmulatedBlock();

  cuda::BlockSharedMem shared;
  const Settings& settings;
  pthread_barrier_t barrier{};
  std::vector<pthread_barrier_t> warp_barriers;
  /// For sync_threads_and(), whose calls are numbered from 1: the latest call in which some thread
  /// passed false. Element 0 is for the even-numbered calls, and element 1 for the odd-numbered.
  std::array<std::atomic<int>, 2> last_false_vote{};
  std::span<const std::byte> local_pools;  ///< The only memory that the block may poll.
  int gpu = 0;
};

/// A block's blockIdx.x, gridDim.x, blockIdx.y and gridDim.y.
struct GridPosition {
  int worker = 0;
  int workers = 1;
  int local_rank = 0;
  int local_ranks = 1;
};

/// One CUDA thread. Each `here` parameter identifies the calling line, for fault injection.
class EmulatedThread {
 public:
  using Location = std::source_location;
  using Word = cuda::Word;
  using LlPacket = cuda::LlPacket;

  static constexpr int warp_size = EmulatedBlock::warp_size;
  static constexpr int sequence_bits = 5;
  static constexpr unsigned polls_per_check = 4;

  EmulatedThread(EmulatedBlock& block, int thread, const GridPosition& position)
      : block_(block), thread_(thread), position_(position) {}

  int thread_idx() const { return thread_; }
  int block_dim() const { return block_.settings.warps * warp_size; }
  int worker() const { return position_.worker; }
  int workers() const { return position_.workers; }
  int local_rank() const { return position_.local_rank; }
  int local_ranks() const { return position_.local_ranks; }
  cuda::BlockSharedMem& shared() const { return block_.shared; }

  void sync_threads(Location here = Location::current()) { sync_threads_and(true, here); }
  bool sync_threads_and(bool vote, Location here = Location::current());
  void sync_warp(Location here = Location::current()) const;

  Word load_acquire(Word& word, Location here = Location::current());
  void store_release(Word& word, Word value, Location here = Location::current()) const;
  Word load_relaxed(Word& word);
  static void store_relaxed(Word& word, Word value);
  LlPacket load_packet(LlPacket& packet, Location here = Location::current());
  void store_packet(LlPacket& packet, LlPacket value) const;
  LlPacket load_entry(LlPacket& packet, Location here = Location::current());
  /// On a GPU this store needs no fence, because the kernel launch has already made earlier writes
  /// visible to peers. Here it has release order, which models that guarantee.
  void store_entry(LlPacket& packet, LlPacket value, Location here = Location::current()) const;
  static cuda::Vector load_vector(const cuda::Vector& vector) { return vector; }
  static void store_vector(cuda::Vector& vector, const cuda::Vector& value) { vector = value; }

  static std::uint64_t nanoseconds();
  void relax();

 private:
  /// Returns the fault to inject at this site, if any. Also records the site for
  /// collect_sync_sites().
  std::optional<SyncFault> fault_at(SyncSite::Kind kind, Location here) const;
  bool is_local(const void* address) const;
  /// Remembers the word's FutexEvent and its count, so that relax() can sleep until the next store.
  void watch(const void* word);
  /// Like watch(), and reports a violation if the word is outside the block's `local_pools`.
  void poll(const void* word);
  void store_words(LlPacket& packet, LlPacket value, std::memory_order order) const;

  EmulatedBlock& block_;
  int thread_;
  GridPosition position_;
  const void* polled_ = nullptr;             // The word that this thread loaded last.
  const void* previously_polled_ = nullptr;  // The value of `polled_` at the last relax().
  FutexEvent* event_ = nullptr;
  std::uint32_t seen_count_ = 0;
  int votes_ = 0;
};

}  // namespace tutti::fake_cuda
