// The Bootstrap for ranks that share memory: the threads of one process, or the processes of one
// host. control_block.h defines the shared state.
//
// Waiting. `wait` spins, then yields, and then sleeps on the futex `RankState::is_asleep`. A rank
// that changes a word that a peer may be waiting for does so with a release store, and then calls
// `notify`, which wakes the peer if it is asleep. No fence separates the store from the relaxed
// load in `notify`, because a fence would cost every signal a round trip between cores. So a wakeup
// can be lost while the peer is falling asleep. To keep the resulting delay short, the first sleep
// times out after only 1 ms.
//
// Barrier. Each rank adds its history hash to `hash_sums`, increments `arrivals`, and waits until
// all ranks have done so. If the sum then differs from what equal hashes would give, the ranks have
// made different calls. Even and odd barriers use separate sums, so that a fast rank cannot change
// a sum that a slow rank has yet to read.
//
// Failure. The first rank to fail changes `ControlBlock::status` to `failing` by compare-and-swap,
// writes its error, and stores `failed`. Peers check `status` at every call and barrier, before
// every sleep, and after each iteration of a SignaledExecutor. A failing rank throws only after
// each peer has cleared `is_in_call`, has left or has died, so that no peer can still access its
// buffers. Among processes, that wait has a timeout.
#pragma once

#include <tutti/dsl/error.h>
#include <tutti/runtime/bootstrap/bootstrap.h>
#include <tutti/runtime/bootstrap/control_block.h>
#include <tutti/runtime/memory/shm_segment.h>

#include <functional>
#include <mutex>

namespace tutti {

class ShmBootstrap final : public Bootstrap {
 public:
  using PeerFilter = std::function<bool(int)>;
  /// Returns a description of what this rank is waiting for, if it is waiting for a peer that the
  /// filter accepts.
  using WaitDescriber = std::function<std::optional<Diagnostic>(const PeerFilter&)>;

  struct Settings {
    Seconds timeout;
    /// Whether there are at least as many cores as ranks. If not, `wait` does not spin, because a
    /// spinning rank could keep the awaited rank from getting a core.
    bool has_core_per_rank;
  };

  /// The state that the ranks of one process share outside the control block.
  struct ProcessState {
    std::mutex mutex;
    std::exception_ptr error;  ///< The first error, with its original type. Guarded by `mutex`.
    std::vector<std::shared_ptr<void>> shared_objects;  ///< Indexed by rank. Used by `share`.
  };

  /// What each rank of one communicator needs to construct its ShmBootstrap.
  struct Group {
    int ranks = 0;
    Settings settings{};
    std::shared_ptr<std::byte> control_block{};
    std::shared_ptr<ProcessState> process = std::make_shared<ProcessState>();
    std::shared_ptr<ShmSegment> segment{};  ///< Null for threads.
    /// Maps each rank of this group to its rank in the segment.
    std::vector<int> segment_ranks{};

    static Group of_threads(int ranks, const Settings& settings);
  };

  ShmBootstrap(Group group, int rank);
  ~ShmBootstrap() override { leave(); }

  /// Claims `rank` in the segment for this process, and returns that rank's bootstrap.
  static std::shared_ptr<ShmBootstrap> join(const std::shared_ptr<ShmSegment>& segment, int rank,
                                            const Settings& settings);

  bool are_threads() const { return !group_.segment; }
  bool has_core_per_rank() const { return group_.settings.has_core_per_rank; }
  const std::shared_ptr<ShmSegment>& segment() const { return group_.segment; }

  /// Between `begin_call` and `end_call`, ranks may access each other's buffers.
  void begin_call(const CallRecord& call) override {
    own_state_.is_in_call.store(true);
    throw_if_failed();
    own_state_.calls.add(call);
  }
  void end_call() override { own_state_.is_in_call.store(false, std::memory_order_release); }

  /// Publishes `error`, waits until no peer can access this rank's buffers any more, and throws the
  /// communicator's first error.
  [[noreturn]] void abort_comm(const std::exception_ptr& error) override;
  void publish_error(const std::exception_ptr& error) override;
  std::optional<int> poll_peers() override;
  void leave() override;

  void barrier() override { barrier(timeout()); }
  void allgather_bytes(std::span<const std::byte> own, std::span<std::byte> all,
                       Seconds timeout) override;
  std::shared_ptr<Bootstrap> split(const std::vector<int>& members) override;

  /// Collective. Returns the same zeroed memory on every rank.
  std::shared_ptr<std::byte> allocate_shared(std::size_t bytes);

  /// Collective, and only for ranks that are threads. Returns, on every rank, the pointer that rank
  /// `owner` passes as `own`.
  template <class T>
  std::shared_ptr<T> share(const std::shared_ptr<T>& own, int owner = 0) {
    return std::static_pointer_cast<T>(share_untyped(own, owner));
  }

  void throw_if_failed() {
    if (control_.status.load() != ControlBlock::Status::ok)
      std::rethrow_exception(resolve_first_error(nullptr));
  }

  /// Throws if the peers' call logs show that one has made a different call.
  void require_same_calls() const;

  /// Returns the error to throw for a peer that is known to have made a different call.
  UsageError diagnose_mismatch(int peer) const;

  /// Wakes `peer` if it is asleep in `wait`. Call this after the store that the peer waits for.
  void notify(int peer) {
    if (states_[peer].is_asleep.load(std::memory_order_relaxed) != 0) wake(peer);
  }

  /// Blocks until `poll` returns true. Throws if the communicator fails, the timeout expires, the
  /// awaited rank is lost, or the ranks have made different calls. `describe_wait` is a
  /// WaitDescriber that supplies the error message.
  template <class Poll, class Describer>
  void wait(Poll poll, Describer describe_wait, Seconds timeout) {
    for (int spin = 0; spin < max_spins_; ++spin) {
      if (poll()) return;
#ifdef __x86_64__
      __builtin_ia32_pause();
#endif
    }
    yield_then_sleep(std::ref(poll), std::ref(describe_wait), timeout);
  }

  /// Waits until every rank has left or died. Returns false on a timeout, or in a forked child.
  bool wait_until_all_leave() const;

 private:
  void barrier(Seconds timeout);
  std::shared_ptr<void> share_untyped(std::shared_ptr<void> own, int owner);
  void wake(int peer);
  void notify_all();
  /// Returns whether `peer` has called `leave`. If `probes_process` is true, also returns true if
  /// the peer's process has died, which takes a system call to find out.
  bool is_lost(int peer, bool probes_process) const;
  std::optional<UsageError> compare_calls(int peer) const;
  /// Returns the communicator's first error. If there is none yet, `own` becomes that error.
  std::exception_ptr resolve_first_error(const std::exception_ptr& own);
  void yield_then_sleep(const std::function<bool()>& poll, const WaitDescriber& describe_wait,
                        Seconds timeout);

  Group group_;
  ControlBlock& control_;
  std::span<RankState> states_;
  RankState& own_state_;
  int max_spins_;
};

/// Returns `bootstrap` as a ShmBootstrap if its ranks are the threads of one process, or else null.
inline ShmBootstrap* as_threads(Bootstrap& bootstrap) {
  auto* shm = dynamic_cast<ShmBootstrap*>(&bootstrap);
  return shm != nullptr && shm->are_threads() ? shm : nullptr;
}

/// Returns the number of cores that this thread may run on.
int usable_cores();

}  // namespace tutti
