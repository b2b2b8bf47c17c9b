// The data plane of ranks that share host memory: the words that they synchronize on, and their
// staging pool. This header defines the CPU's two protocols. All counters have 64 bits, start at
// zero and only grow, so none wraps. ShmBootstrap::wait does all polling, and each store that a
// peer may be waiting for is followed by ShmBootstrap::notify.
//
// The signal protocol (cpu/signaled_executor.h) runs large calls:
// - Entry barrier. A rank fills in its BarrierEntry, and publishes it with a release store of
//   `call`. Every rank polls all entries with acquire loads. Calls alternate between two entries.
//   That suffices, because a rank cannot start call n + 2 until every peer has entered call n + 1,
//   and so has read the entry of call n.
// - Signals. Each rank stores its own `progress` with release order, and peers load it with acquire
//   order. Each iteration starts from a value `base`, which all ranks compute alike. A rank stores
//   `base + 1 + level` after each level that a peer waits for. The value `base + levels + 1` ends
//   the iteration, and is the next iteration's `base`.
// - Credits. Iterations alternate between two sets of staging slots. The last `progress` value of
//   an iteration is the credit: it tells writers that this rank has finished reading that set. The
//   first two iterations of a call need no credit, because the entry barrier has freed both sets.
// - Exit waits. A rank returns only once the `progress` of its peers shows that they have finished
//   accessing its buffers.
//
// The flag protocol (cpu/flagged_executor.h) runs small calls, and has no barrier:
// - Flags. A slot's writer stores the data and its call signature, and then stores the iteration
//   number to the slot's SlotHeader with release order. The slot's owner polls that word with
//   acquire loads. The word never holds data, so stale data cannot be mistaken for a flag.
// - Credits. Iterations are numbered across calls, and rotate through `flagged_sets` sets of slots.
//   After each iteration, a rank stores that number to `flagged_progress` with release order.
//   Before a writer reuses a set, it polls the owners' `flagged_progress` with acquire loads.
#pragma once

#include <tutti/runtime/bootstrap/shm_bootstrap.h>
#include <tutti/runtime/common/call_args.h>

#include <array>
#include <atomic>

namespace tutti {

class ShmTransport {
 public:
  static constexpr std::int64_t cache_line = 64;
  static constexpr int staging_sets = 2;
  /// Loading a peer's credit is a cache miss. With this many sets, a writer rarely has to load one.
  static constexpr int flagged_sets = 8;

  /// What a rank tells its peers at the entry barrier. `history_hash`, `type` and `is_idle` are
  /// copied from its CallArgs.
  struct alignas(cache_line) BarrierEntry {
    /// Counts the calls that have had an entry barrier, from 1.
    std::atomic<std::uint64_t> call;
    std::uint64_t history_hash;
    DataType type;
    bool is_idle;
    bool is_accessible;  ///< Peers can access both the input and the output.
    /// The buffers: addresses among threads, and offsets into the ShmSegment among processes.
    std::uintptr_t input;
    std::uintptr_t output;
  };

  struct alignas(cache_line) SlotHeader {
    static constexpr std::int64_t inline_bytes = 48;

    std::atomic<std::uint64_t> iteration;  ///< The flag.
    std::uint64_t signature;               ///< The writer's CallArgs::signature.
    /// A slot of up to `inline_bytes` is stored here, so it arrives in the same cache line as its
    /// flag.
    std::array<std::byte, inline_bytes> data;
  };

  /// One rank's synchronization words. Only that rank writes them.
  struct RankControl {
    std::array<BarrierEntry, 2> entries;
    alignas(cache_line) std::atomic<std::uint64_t> progress;
    alignas(cache_line) std::atomic<std::uint64_t> flagged_progress;
    /// Indexed by set: the low 32 bits of the history hash of the last flagged iteration that used
    /// the set. A rank that only sends reads these, relaxed, to detect a mismatched call.
    std::array<std::atomic<std::uint32_t>, flagged_sets> flagged_hashes;
  };

  /// The pool space that each rank needs for one set of slots.
  struct Capacity {
    std::int64_t staging_bytes = 0;
    std::int64_t flagged_slots = 0;
    std::int64_t flagged_bytes = 0;

    bool operator==(const Capacity&) const = default;
  };

  /// This rank's private counters. They continue from one call to the next, across all plans.
  struct Counters {
    std::uint64_t entries = 0;   ///< The entry barriers so far.
    std::uint64_t progress = 0;  ///< The `base` of the next iteration.
    std::uint64_t flagged_iterations = 0;
    std::vector<std::uint64_t> cached_credits;  ///< Each peer's `flagged_progress`, as last loaded.
  };

  explicit ShmTransport(ShmBootstrap& bootstrap) : bootstrap_(bootstrap) {}

  /// Collective. Grows the pool to at least `needed`. No plan may be running.
  void reserve(const Capacity& needed);

  ShmBootstrap& bootstrap() const { return bootstrap_; }
  Counters& counters() { return counters_; }

  RankControl& control(int rank) const {
    return reinterpret_cast<RankControl*>(controls_.get())[rank];
  }

  /// `offset` is the slot's SlotDesc::offset.
  SlotHeader& header(int rank, int set, int offset) const {
    return reinterpret_cast<SlotHeader*>(pool_of(rank))[set * capacity_.flagged_slots + offset];
  }

  std::byte* flagged_data(int rank, int set) const {
    return pool_of(rank) + flagged_offset_ + set * capacity_.flagged_bytes;
  }

  std::byte* staging(int rank, int set) const {
    return pool_of(rank) + staging_offset_ + set * capacity_.staging_bytes;
  }

 private:
  std::byte* pool_of(int rank) const { return pools_[rank].get(); }

  ShmBootstrap& bootstrap_;
  Counters counters_;
  std::shared_ptr<std::byte> controls_;
  std::vector<std::shared_ptr<std::byte>> pools_;  // Indexed by rank.
  Capacity capacity_;
  // Byte offsets within a rank's pool.
  std::int64_t flagged_offset_ = 0;
  std::int64_t staging_offset_ = 0;
};

}  // namespace tutti
