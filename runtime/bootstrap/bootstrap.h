// One rank's control plane: it reaches the other ranks for set-up, checks that all make the same
// calls, and spreads a failure to all of them.
#pragma once

#include <tutti/runtime/bootstrap/call_record.h>
#include <tutti/runtime/common/packed_error.h>
#include <tutti/runtime/common/seconds.h>
#include <tutti/runtime/options.h>

#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace tutti {

class Bootstrap {
 public:
  Bootstrap(int rank, int ranks, Seconds timeout) : rank_(rank), ranks_(ranks), timeout_(timeout) {}
  Bootstrap(const Bootstrap&) = delete;
  Bootstrap& operator=(const Bootstrap&) = delete;
  virtual ~Bootstrap() = default;

  int rank() const { return rank_; }
  int ranks() const { return ranks_; }
  Seconds timeout() const { return timeout_; }

  /// A call is `begin`, any work, and `end`. If any of that throws, the rank must call
  /// `abort_comm`.
  virtual void begin(const CallRecord& call) = 0;
  virtual void end() = 0;

  /// Fails the communicator on every rank, and throws its first error.
  [[noreturn]] virtual void abort_comm(const std::exception_ptr& error) = 0;

  /// May come before `abort_comm`, so that peers learn the cause before they see its effects.
  virtual void publish_error(const std::exception_ptr& error) = 0;

  /// For a rank that waits for something else. Throws if the communicator has failed or its ranks
  /// have made different calls. Returns a peer that is gone and has not made this rank's calls.
  virtual std::optional<int> poll_peers() = 0;

  /// Outside any call: the rank will make no more.
  virtual void leave() {}

  /// Within a call, returns once all ranks have begun that call.
  virtual void barrier() = 0;

  virtual void allgather_bytes(std::span<const std::byte> own, std::span<std::byte> all,
                               Seconds timeout) = 0;

  /// `members` are the ranks of this rank's new communicator, in their new order.
  virtual std::shared_ptr<Bootstrap> split(const std::vector<int>& members) = 0;

  template <class T>
  std::vector<T> allgather(const T& own, std::optional<Seconds> timeout = {}) {
    std::vector<T> all(ranks_);
    allgather_bytes(std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(all)),
                    timeout.value_or(timeout_));
    return all;
  }

  AllgatherFunction allgather_function() {
    return [this](std::span<const std::byte> own, std::span<std::byte> all) {
      allgather_bytes(own, all, timeout_);
    };
  }

  /// Every rank does `work`. If that throws on any rank, all throw that error.
  template <class Work>
  void run_on_all_ranks(Work work) {
    for (const PackedError& error : allgather(capture_error(work))) error.raise();
  }

 private:
  int rank_;
  int ranks_;
  Seconds timeout_;
};

}  // namespace tutti
