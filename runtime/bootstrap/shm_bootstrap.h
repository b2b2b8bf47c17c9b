// How ranks that share memory wait for each other, and how they all learn of a failure.
//
// A rank that changes what another may be waiting for does so with a release store, and then rings
// that rank if it is asleep. No fence stands between the two, since that would cost every message a
// trip between cores. So a rank that is just falling asleep can be missed, and its first nap is
// short.
#pragma once

#include <tutti/dsl/error.h>
#include <tutti/runtime/bootstrap/control_block.h>
#include <tutti/runtime/common/seconds.h>
#include <tutti/runtime/memory/shm_segment.h>

#include <chrono>
#include <functional>
#include <mutex>
#include <span>
#include <vector>

namespace tutti {

class Group {
 public:
  /// Describes a wait of this rank's for a peer that passes the test, if it has one.
  using Explain = std::function<std::optional<Diagnostic>(const std::function<bool(int)>&)>;

  struct Settings {
    Seconds timeout;
    bool has_core_each;  ///< If not, spinning only keeps the awaited rank from running.
  };

  /// One process's view of ranks that are processes.
  struct Processes {
    std::shared_ptr<ShmSegment> segment;
    std::vector<int> segment_ranks;  ///< By rank in this group.
    int rank = 0;
  };

  /// For threads, which all use this one object.
  Group(int ranks, const Settings& settings);
  Group(Processes processes, std::shared_ptr<std::byte> board, const Settings& settings);

  int ranks() const { return static_cast<int>(seats_.size()); }
  const Settings& settings() const { return settings_; }
  Seconds timeout() const { return settings_.timeout; }
  const std::optional<Processes>& processes() const { return processes_; }

  /// Peers can read what lies from here, so far. Each has its own origin for the same memory.
  std::uintptr_t origin() const { return origin_; }
  bool shares(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) - origin_ < shared_bytes_;
  }

  /// Zeroed memory for all ranks. Every process must ask for it.
  std::shared_ptr<std::byte> allocate_common(std::size_t bytes);

  /// Between these two, peers may touch this rank's memory, and it may touch theirs.
  void begin(int rank, const CallRecord& call) {
    seats_[rank].sharing.store(true);
    throw_if_failed();
    seats_[rank].calls.add(call);
  }
  void end(int rank) { seats_[rank].sharing.store(false, std::memory_order_release); }

  /// In place of `end`. From now on, every call on every rank throws the first error that was
  /// passed here. It throws only once no peer can touch the rank's buffers any more.
  [[noreturn]] void abandon(int rank, const std::exception_ptr& error);

  /// The first half of that: it fails the group, and gives its first error.
  std::exception_ptr announce(const std::exception_ptr& error);

  void throw_if_failed() {
    if (board_.health.load() != ControlBlock::Health::fine)
      std::rethrow_exception(first_error(nullptr));
  }

  void ring(int rank) {
    if (seats_[rank].asleep.load(std::memory_order_relaxed) != 0) wake(rank);
  }

  /// Returns once `poll` has returned true. Throws if the group fails, the time runs out, the
  /// awaited rank is lost, or any rank is in another call.
  template <class Poll, class Explainer>
  void wait(int rank, Seconds timeout, Poll poll, Explainer explain) {
    for (int spin = 0; spin < spins_; ++spin) {
      if (poll()) return;
      relax();
    }
    wait_asleep(rank, std::ref(poll), std::ref(explain), timeout);
  }

  void barrier(int rank, Seconds timeout);
  void allgather(int rank, std::span<const std::byte> own, std::span<std::byte> all,
                 Seconds timeout);

  /// For two ranks that are known to have made different calls.
  UsageError blame_calls(int rank, int peer) const;

  /// As `Team::look_around`.
  std::optional<int> look_around(int rank);

  /// The rank will make no more calls.
  void leave(int rank);

  /// Whether all have left or died, before the time ran out.
  bool await_leaving() const;

 private:
  static void relax() {
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }

  Group(std::shared_ptr<std::byte> board, int ranks, const Settings& settings);

  void wake(int rank);
  void wake_all();
  bool is_lost(int peer, bool probes) const;
  std::optional<UsageError> compare_calls(int rank, int peer) const;
  void require_same_calls(int rank) const;
  std::exception_ptr first_error(const std::exception_ptr& own);
  void wait_asleep(int rank, const std::function<bool()>& poll, const Explain& explain,
                   Seconds timeout);

  std::shared_ptr<std::byte> memory_;
  ControlBlock& board_;
  std::span<Seat> seats_;
  Settings settings_;
  int spins_;
  std::optional<Processes> processes_;
  std::uintptr_t origin_ = 0;
  std::uintptr_t shared_bytes_ = UINTPTR_MAX;
  std::mutex mutex_;
  std::exception_ptr error_;
};

}  // namespace tutti
