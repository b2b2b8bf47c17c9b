// One rank's control plane. A Bootstrap exchanges setup data with the other ranks, checks that all
// ranks make the same calls (see call_record.h), and propagates a failure to all of them.
// ShmBootstrap does this through shared memory, and MessageBootstrap through a Transport.
//
// Every collective API call consists of `begin_call`, some work, and `end_call`. (Over NCCL, a call
// that runs a plan skips `begin_call`; see comm/impl.h.) `barrier`, the allgathers and `split` are
// collective, and are used within such a call or during setup.
//
// Failure. If any part of a call throws, Communicator::Impl takes three steps in this order:
// 1. `publish_error` records the error. The first error wins, so peers report the cause and not the
//    timeouts that follow from it.
// 2. BackendContext::abort stops the work that is queued on the GPU.
// 3. `abort_comm` throws the first error. Every later `begin_call` throws that error too.
//
// Shutdown. A rank waits for its queued calls, runs BackendContext::disconnect, and calls `leave`.
// With shared memory, a peer that still waits for that rank then fails with "a peer is lost"
// instead of timing out. A rank is lost if it has called `leave` or its process has died.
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

  /// Starts a call. Throws if the communicator has failed. If this or any later part of the call
  /// throws, the rank must call `abort_comm`.
  virtual void begin_call(const CallRecord& call) = 0;
  virtual void end_call() = 0;

  /// Marks the communicator as failed, tells the peers if it can, and throws the communicator's
  /// first error.
  [[noreturn]] virtual void abort_comm(const std::exception_ptr& error) = 0;

  /// Records `error` as the communicator's error, unless it already has one. Call this before
  /// aborting queued work. With shared memory, peers then report `error` and not the failures that
  /// the abort causes.
  virtual void publish_error(const std::exception_ptr& error) = 0;

  /// Checks on the peers without blocking, for a rank that is waiting for something outside the
  /// bootstrap, such as a GPU. Throws if it finds that the communicator has failed or that the
  /// ranks have made different calls. Returns a peer that has died, or that has left without making
  /// all of this rank's calls, if one is known.
  virtual std::optional<int> poll_peers() = 0;

  /// Announces that this rank will make no more calls. Must not be called within a call.
  virtual void leave() {}

  /// Returns once all ranks have begun the current call.
  virtual void barrier() = 0;

  /// Copies each rank's `own` into `all`, in rank order.
  virtual void allgather_bytes(std::span<const std::byte> own, std::span<std::byte> all,
                               Seconds timeout) = 0;

  /// Returns the bootstrap of a sub-communicator. `members` lists the ranks of this communicator
  /// that form this rank's new one, in their new order.
  virtual std::shared_ptr<Bootstrap> split(const std::vector<int>& members) = 0;

  /// Returns every rank's value, in rank order. `T` must be trivially copyable.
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

  /// Collective. Runs `work` on every rank. If it throws on any, all ranks throw the error of the
  /// lowest such rank.
  template <class Work>
  void run_on_all_ranks(Work work) {
    for (const PackedError& error : allgather(capture_error(work))) error.throw_if_error();
  }

 private:
  int rank_;
  int ranks_;
  Seconds timeout_;
};

}  // namespace tutti
