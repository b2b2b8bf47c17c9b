// The bootstrap of ranks that share memory: the threads of one process, or the processes of a host.
//
// Waking: a rank that changes what a peer may be waiting for does so with a release store, and then
// calls `notify`, which wakes the peer if it is asleep. No fence separates the two, since that
// would cost every signal a round trip between cores. So a peer that is just falling asleep can be
// missed, and its first sleep is short.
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
  /// Describes a wait of this rank for a peer that passes the filter, if it has one.
  using Explain = std::function<std::optional<Diagnostic>(const PeerFilter&)>;

  struct Settings {
    Seconds timeout;
    bool has_core_each;  ///< If not, spinning only keeps the awaited rank from running.
  };

  /// What the ranks of one process share outside the control block.
  struct ProcessState {
    std::mutex mutex;
    std::exception_ptr error;
    std::vector<std::shared_ptr<void>> offers;  ///< By rank, for `share`.
  };

  struct Group {
    int ranks = 0;
    Settings settings{};
    std::shared_ptr<std::byte> control_block{};
    std::shared_ptr<ProcessState> process = std::make_shared<ProcessState>();
    std::shared_ptr<ShmSegment> segment{};  ///< Null for threads.
    std::vector<int> segment_ranks{};       ///< By rank in this group.

    static Group of_threads(int ranks, const Settings& settings);
  };

  ShmBootstrap(Group group, int rank);
  ~ShmBootstrap() override { leave(); }

  /// Makes this process that rank of the segment.
  static std::shared_ptr<ShmBootstrap> join(const std::shared_ptr<ShmSegment>& segment, int rank,
                                            const Settings& settings);

  bool are_threads() const { return !group_.segment; }
  bool has_core_each() const { return group_.settings.has_core_each; }
  const std::shared_ptr<ShmSegment>& segment() const { return group_.segment; }

  /// Between `begin` and `end`, peers may touch this rank's buffers, and it may touch theirs.
  void begin(const CallRecord& call) override {
    own_.is_in_call.store(true);
    throw_if_failed();
    own_.calls.add(call);
  }
  void end() override { own_.is_in_call.store(false, std::memory_order_release); }

  /// It throws only once no peer can touch this rank's buffers any more.
  [[noreturn]] void abort_comm(const std::exception_ptr& error) override;
  void publish_error(const std::exception_ptr& error) override;
  std::optional<int> poll_peers() override;
  void leave() override;

  void barrier() override { barrier(timeout()); }
  void allgather_bytes(std::span<const std::byte> own, std::span<std::byte> all,
                       Seconds timeout) override;
  std::shared_ptr<Bootstrap> split(const std::vector<int>& members) override;

  /// All ranks call this together, and get the same zeroed memory.
  std::shared_ptr<std::byte> allocate_shared(std::size_t bytes);

  /// All threads call this together, and each gets the object that the rank `owner` passes.
  template <class T>
  std::shared_ptr<T> share(const std::shared_ptr<T>& own, int owner = 0) {
    return std::static_pointer_cast<T>(share_untyped(own, owner));
  }

  void throw_if_failed() {
    if (control_.health.load() != ControlBlock::Health::fine)
      std::rethrow_exception(first_error(nullptr));
  }

  /// Throws if the peers' call logs show that one has made a different call.
  void require_same_calls() const;

  /// The error for a peer that is known to have made a different call.
  UsageError diagnose_mismatch(int peer) const;

  void notify(int peer) {
    if (states_[peer].is_asleep.load(std::memory_order_relaxed) != 0) wake(peer);
  }

  /// Returns once `poll` has returned true. Throws if the communicator fails, the time runs out,
  /// the awaited rank is lost, or any rank is in another call.
  template <class Poll, class Explainer>
  void wait(Poll poll, Explainer explain, Seconds timeout) {
    for (int spin = 0; spin < spins_; ++spin) {
      if (poll()) return;
#ifdef __x86_64__
      __builtin_ia32_pause();
#endif
    }
    wait_asleep(std::ref(poll), std::ref(explain), timeout);
  }

  /// Returns whether all ranks have left or died before the time-out.
  bool wait_until_all_leave() const;

 private:
  void barrier(Seconds timeout);
  std::shared_ptr<void> share_untyped(std::shared_ptr<void> own, int owner);
  void wake(int peer);
  void notify_all();
  bool is_lost(int peer, bool probes_process) const;
  std::optional<UsageError> compare_calls(int peer) const;
  std::exception_ptr first_error(const std::exception_ptr& own);
  void wait_asleep(const std::function<bool()>& poll, const Explain& explain, Seconds timeout);

  Group group_;
  ControlBlock& control_;
  std::span<RankState> states_;
  RankState& own_;
  int spins_;
};

/// Null, unless the ranks are the threads of one process.
inline ShmBootstrap* as_threads(Bootstrap& bootstrap) {
  auto* shm = dynamic_cast<ShmBootstrap*>(&bootstrap);
  return shm != nullptr && shm->are_threads() ? shm : nullptr;
}

/// The cores that this thread may run on.
int usable_cores();

}  // namespace tutti
