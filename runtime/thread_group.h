// How ranks that are threads wait for each other, and how they all learn of a failure.
//
// A rank that changes what another may be waiting for does so with a sequentially consistent store,
// and then rings that rank. A rank says that it is asleep, likewise, before it looks a last time.
// So one of the two always sees the other.
#pragma once

#include <tutti/dsl/error.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

namespace tutti {

class ThreadGroup {
 public:
  using Seconds = std::chrono::duration<double>;

  /// Describes a wait of this rank's for a peer that passes the test, if it has one.
  using Explain = std::function<std::optional<Diagnostic>(const std::function<bool(int)>&)>;

  ThreadGroup(int ranks, Seconds timeout);

  int ranks() const { return static_cast<int>(seats_.size()); }
  Seconds timeout() const { return timeout_; }

  void ring(int rank) {
    if (seats_[rank].asleep.load() != 0) wake(rank);
  }

  /// Returns once `poll` has returned true. Throws if the group fails, or fails it if the time runs
  /// out or the awaited rank has left.
  template <class Poll, class Explainer>
  void wait(int rank, Seconds timeout, Poll poll, Explainer explain) {
    for (int spin = 0; spin < spins_; ++spin) {
      if (poll()) return;
      relax();
    }
    wait_asleep(rank, std::ref(poll), std::ref(explain), timeout);
  }

  void barrier(int rank, Seconds timeout);

  /// Runs `work`, in which peers may read this rank's memory and it may read theirs. A failure
  /// leaves it only once no peer can be reading any more.
  template <class Work>
  void share_memory(int rank, Work work) {
    seats_[rank].sharing.store(true);
    try {
      throw_if_failed();
      work();
    } catch (...) {
      withdraw(rank, std::current_exception());
    }
    seats_[rank].sharing.store(false, std::memory_order_release);
  }

  /// From now on, every wait on every rank throws the first error that was passed here.
  [[noreturn]] void fail(const std::exception_ptr& error);

  void throw_if_failed() {
    if (failed_.load()) fail(nullptr);
  }

  /// The rank will make no more calls.
  void leave(int rank);

 private:
  struct Seat {
    alignas(64) std::atomic<std::uint32_t> asleep;  // a futex; peers read it with every message
    std::atomic<bool> left;
    alignas(64) std::atomic<bool> sharing;
    alignas(64) std::atomic<std::int64_t> barriers;  // that it has come to
  };

  static void relax() {
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }

  void wake(int rank);
  void wake_all();
  void record(const std::exception_ptr& error);
  void wait_asleep(int rank, const std::function<bool()>& poll, const Explain& explain,
                   Seconds timeout);
  [[noreturn]] void withdraw(int rank, const std::exception_ptr& error);

  struct alignas(64) {
    std::atomic<std::int64_t> count;
  } arrivals_;  // at all barriers so far
  std::vector<Seat> seats_;
  Seconds timeout_;
  int spins_;
  std::atomic<bool> failed_;
  std::atomic<bool> anyone_left_;
  std::mutex mutex_;
  std::exception_ptr error_;
};

}  // namespace tutti
