// The block policy of the stand-in: a host thread for each CUDA thread. Under ThreadSanitizer, a
// missing barrier, acquire or release shows as a data race.
#pragma once

#include <tutti/runtime/cuda/device/block.h>
#include <tutti/tests/fake_cuda/bell.h>
#include <tutti/tests/fake_cuda/fake_cuda.h>

#include <pthread.h>

#include <atomic>
#include <source_location>
#include <span>
#include <vector>

namespace tutti::fake_cuda {

/// What the threads of one block share.
struct Block {
  static constexpr int warp_size = 2;

  explicit Block(const Settings& machine_settings);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block();

  cuda::BlockSharedMem shared;
  const Settings& settings;
  pthread_barrier_t barrier{};
  std::vector<pthread_barrier_t> warp_barriers;
  std::array<std::atomic<int>, 2> vetoed{};  ///< The last even and the last odd vote that failed.
  std::span<const std::byte> local_pools;    ///< The only memory that it may poll.
  int gpu = 0;
};

struct GridPosition {
  int worker = 0;
  int workers = 1;
  int local_rank = 0;
  int local_ranks = 1;
};

class EmulatedThread {
 public:
  using Location = std::source_location;
  using Word = cuda::Word;
  using LlPacket = cuda::LlPacket;

  static constexpr int warp_size = Block::warp_size;
  static constexpr int sequence_bits = 5;
  static constexpr unsigned polls_per_check = 4;

  EmulatedThread(Block& block, int thread, const GridPosition& position)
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
  /// A release stands for the order that the launch gives on a GPU.
  void store_entry(LlPacket& packet, LlPacket value, Location here = Location::current()) const;
  static cuda::Vector load_vector(const cuda::Vector& vector) { return vector; }
  static void store_vector(cuda::Vector& vector, const cuda::Vector& value) { vector = value; }

  static std::uint64_t nanoseconds();
  void relax();

 private:
  std::optional<Bug> bug_at(Site::Kind kind, Location here) const;
  bool is_local(const void* address) const;
  void listen(const void* word);
  void poll(const void* word);
  void store_words(LlPacket& packet, LlPacket value, std::memory_order order) const;

  Block& block_;
  int thread_;
  GridPosition position_;
  const void* polled_ = nullptr;  // The last word that it loaded, and the last that it slept on.
  const void* slept_on_ = nullptr;
  Bell* bell_ = nullptr;
  std::uint32_t heard_ = 0;
  int votes_ = 0;
};

}  // namespace tutti::fake_cuda
