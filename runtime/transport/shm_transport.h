// The data plane of ranks that share host memory: their progress words and their staging pool.
//
// Signals and credits. Each rank publishes one counter, `progress`, with a release store. A peer
// loads it with acquire order. The counter only grows, and all ranks advance it alike, so one value
// tells both which levels the rank has finished and which iterations.
//
// The entry barrier. A rank fills in an Entry and publishes it with a release store of `call`. The
// two entries alternate, and a rank cannot start its call after next until every peer has entered
// the next one, and so has read this one.
//
// Flags. Small calls have no barrier. The writer of a slot stores the data, and then the number of
// the iteration into the slot's header with release order. Headers never hold data in that word, so
// stale data cannot pass for a flag. The owner returns a credit by publishing `flagged_progress`.
//
// All counters have 64 bits and start at zero, so none wraps.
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
  /// With more sets, a rank seldom needs to load a peer's credit, which is a cache miss.
  static constexpr int flagged_sets = 8;

  struct alignas(cache_line) Entry {
    std::atomic<std::uint64_t> call;  ///< Counts the calls that have had an entry barrier.
    std::uint64_t history;
    DataType type;
    bool is_idle;
    bool is_shared;  ///< Peers can access both of its buffers.
    /// Among threads these are addresses. Among processes they are offsets into the segment.
    std::uintptr_t input;
    std::uintptr_t output;
  };

  struct alignas(cache_line) SlotHeader {
    static constexpr std::int64_t inline_bytes = 48;

    std::atomic<std::uint64_t> iteration;
    std::uint64_t signature;  ///< Of the writer's call.
    /// Data that fits arrives in the same cache line as its flag.
    std::array<std::byte, inline_bytes> data;
  };

  struct RankControl {
    std::array<Entry, 2> entries;
    alignas(cache_line) std::atomic<std::uint64_t> progress;
    alignas(cache_line) std::atomic<std::uint64_t> flagged_progress;
    /// The low bits of the histories of its last flagged iterations, by set.
    std::array<std::atomic<std::uint32_t>, flagged_sets> flagged_histories;
  };

  /// What each rank needs of the pool.
  struct Capacity {
    std::int64_t staging_bytes = 0;  ///< In one set, as are the other two.
    std::int64_t flagged_slots = 0;
    std::int64_t flagged_bytes = 0;

    bool operator==(const Capacity&) const = default;
  };

  /// This rank's private counts, which continue from one call to the next whatever its plan.
  struct Counters {
    std::uint64_t entries = 0;
    std::uint64_t progress = 0;
    std::uint64_t flagged_iterations = 0;
    std::vector<std::uint64_t> known_credits;  ///< Each peer's `flagged_progress`, as last loaded.
  };

  explicit ShmTransport(ShmBootstrap& bootstrap) : bootstrap_(bootstrap) {}

  /// Grows the pool. All ranks call this together, when no call is under way.
  void reserve(const Capacity& needed);

  ShmBootstrap& bootstrap() const { return bootstrap_; }
  Counters& counters() { return counters_; }

  RankControl& control(int rank) const {
    return reinterpret_cast<RankControl*>(controls_.get())[rank];
  }

  SlotHeader& header(int rank, int set, int slot) const {
    return reinterpret_cast<SlotHeader*>(pool_of(rank))[set * capacity_.flagged_slots + slot];
  }

  std::byte* flagged_data(int rank, int set) const {
    return pool_of(rank) + flagged_offset_ + set * capacity_.flagged_bytes;
  }

  std::byte* staging(int rank, int set) const {
    return pool_of(rank) + staging_offset_ + set * capacity_.staging_bytes;
  }

 private:
  std::byte* pool_of(int rank) const { return pool_.get() + rank * pool_bytes_; }

  ShmBootstrap& bootstrap_;
  Counters counters_;
  std::shared_ptr<std::byte> controls_;
  std::shared_ptr<std::byte> pool_;
  Capacity capacity_;
  std::int64_t flagged_offset_ = 0;  // These three are within one rank's share of the pool.
  std::int64_t staging_offset_ = 0;
  std::int64_t pool_bytes_ = 0;
};

}  // namespace tutti
