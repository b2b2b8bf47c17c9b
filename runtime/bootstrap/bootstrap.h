// One rank's control plane. A Bootstrap exchanges setup data with the other ranks, checks that all
// ranks make the same calls (see call_record.h), and propagates a failure to all of them.
// ShmBootstrap does this through shared memory, and MessageBootstrap through a Transport.
//
// Every collective API call consists of `begin_call`, some work, and `end_call`. `barrier`, the
// allgathers, `scatter` and `split` are collective, and are used within such a call or during
// setup. One thread at a time makes these calls. Any thread may call the other functions.
//
// Failure. If any part of a call throws, Communicator::Impl takes three steps in this order:
// 1. `publish_error` records the error. The first error wins, so peers report the cause and not the
//    timeouts that follow from it.
// 2. The backend stops the work that it has queued on the GPU, or posted to a transport.
// 3. `abort_comm` throws the first error. Every later call throws that error too.
//
// Shutdown. A rank waits for its queued calls, runs BackendContext::disconnect, and calls `leave`.
// With shared memory, a peer that still waits for that rank then fails with "a peer is lost"
// instead of timing out. A rank is lost if it has called `leave` or its process has died.
#pragma once

#include <tutti/runtime/bootstrap/call_log.h>
#include <tutti/runtime/common/byte_stream.h>
#include <tutti/runtime/common/packed_error.h>
#include <tutti/runtime/common/seconds.h>
#include <tutti/runtime/common/traffic_class.h>
#include <tutti/runtime/options.h>

#include <atomic>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace tutti {

class ShmBootstrap;

/// A condition for `Bootstrap::block` to wait for.
struct WaitCondition {
  using PeerFilter = std::function<bool(int)>;

  /// Returns whether the condition holds.
  std::function<bool()> poll;
  /// Describes the wait, if it is for a peer that the filter accepts.
  std::function<std::optional<Diagnostic>(const PeerFilter&)> describe;
  TrafficClass traffic = collective_traffic;
  /// Whether ShmBootstrap::notify follows every change to the condition. If not, the waiting thread
  /// must keep polling.
  bool is_notified = true;
  /// Optional. Accepts the peers that may finish their part, and leave, before this rank can tell.
  /// Such a peer is lost only if its process has died.
  PeerFilter may_leave{};

  bool tolerates_leaving(int peer) const { return may_leave && may_leave(peer); }
};

class Bootstrap {
 public:
  Bootstrap(int rank, int ranks, Seconds timeout)
      : rank_(rank), ranks_(ranks), timeouts_{timeout, timeout} {}
  Bootstrap(const Bootstrap&) = delete;
  Bootstrap& operator=(const Bootstrap&) = delete;
  virtual ~Bootstrap() = default;

  int rank() const { return rank_; }
  int ranks() const { return ranks_; }
  Seconds timeout(TrafficClass traffic = collective_traffic) const { return timeouts_[traffic]; }
  void set_timeout(TrafficClass traffic, Seconds timeout) { timeouts_[traffic] = timeout; }

  /// Returns the log of this rank's calls.
  virtual CallLog& log() const = 0;

  /// Returns the host of each rank. Hosts are numbered from 0, in the order of their lowest ranks.
  virtual std::vector<int> hosts() const = 0;

  /// Returns the bootstrap of the ranks that share memory with this one, or null if this rank uses
  /// no shared memory. Its ranks are the *local ranks*.
  virtual ShmBootstrap* local() = 0;

  /// Returns the local rank of `rank`, or `none` if `rank` shares no memory with this one.
  virtual int local_rank_of(int rank) const = 0;

  /// Starts a collective call. Throws if the communicator has failed. If this or any later part of
  /// the call throws, the rank must call `abort_comm`.
  virtual void begin_call(const CallRecord& call) = 0;
  virtual void end_call() = 0;

  /// Records `error` as the communicator's error, unless it already has one, and ends every wait.
  /// Call this before aborting queued work, so that peers report `error` and not the failures that
  /// the abort causes.
  virtual void publish_error(const std::exception_ptr& error) = 0;

  /// Ends a failed call of the class `traffic`, after `publish_error`. Waits until no peer can
  /// access this rank's buffers any more, and throws the communicator's first error.
  [[noreturn]] virtual void abort_comm(TrafficClass traffic) = 0;

  /// Throws the communicator's first error, if there is one.
  virtual void throw_if_failed() = 0;

  /// Returns the error to throw for a peer that is known to have made a different call.
  virtual UsageError diagnose_mismatch(int peer) = 0;

  /// Returns the notes for a timeout error, which give each rank's last call.
  virtual std::vector<Note> last_calls() = 0;

  /// Blocks until the condition holds. Throws if the communicator fails, the timeout expires, an
  /// awaited rank is lost, or the ranks have made different calls. There is no timeout while the
  /// condition names no awaited rank.
  virtual void block(const WaitCondition& condition, Seconds timeout) = 0;

  /// Checks on the peers without blocking, for a rank that is waiting for something outside the
  /// bootstrap, such as a GPU. Throws if it finds that the communicator has failed or that the
  /// ranks have made different calls. Returns a peer that has died, or that has left without making
  /// all of this rank's calls, if one is known.
  virtual std::optional<int> poll_peers() = 0;

  /// Called once in each call. Now and then it checks for an error from another host, which a rank
  /// that is never blocked would otherwise miss.
  virtual void poll_occasionally() {}

  /// Calls Transport::progress_application, if the communicator was made from a Transport that it
  /// does not poll itself.
  virtual void progress_application() const {}

  /// Throws a UsageError if a background thread may not run this communicator's calls.
  virtual void require_thread_safety() const {}

  /// Announces that this rank will make no more calls. Must not be called within a call.
  virtual void leave() = 0;

  /// Returns once all ranks have begun the current call.
  virtual void barrier() = 0;

  /// Copies each rank's `own` into `all`, in rank order.
  virtual void allgather_bytes(std::span<const std::byte> own, std::span<std::byte> all) = 0;

  /// Returns this rank's element of rank 0's `parts`. The other ranks pass an empty list.
  virtual ByteString scatter(std::vector<ByteString> parts) = 0;

  /// Returns the bootstrap of a sub-communicator. `members` lists the ranks of this communicator
  /// that form this rank's new one, in their new order.
  virtual std::shared_ptr<Bootstrap> split(const std::vector<int>& members) = 0;

  /// Returns every rank's value, in rank order. `T` must be trivially copyable.
  template <class T>
  std::vector<T> allgather(const T& own) {
    std::vector<T> all(ranks_);
    allgather_bytes(std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(all)));
    return all;
  }

  AllgatherFunction allgather_function() {
    return std::bind_front(&Bootstrap::allgather_bytes, this);
  }

  /// Collective. Runs `work` on every rank. If it throws on any, all ranks throw the error of the
  /// lowest such rank.
  template <class Work>
  void run_on_all_ranks(Work work) {
    throw_any_error(capture_error(work));
  }

  /// Collective. Throws the error of the lowest rank that passes one.
  void throw_any_error(const PackedError& own);

 protected:
  static constexpr const char* lost_peer_message = "a peer is lost";

  /// These return `wait` as an error, with the cause before its message.
  static EnvironmentError lost_peer_error(Diagnostic wait);
  EnvironmentError timeout_error(Diagnostic wait, Seconds timeout);

  /// Returns a description of a wait for `peer` in a barrier or an allgather.
  static Diagnostic describe_wait_for_call(int rank, int peer);

 private:
  int rank_;
  int ranks_;
  std::array<std::atomic<Seconds>, traffic_classes> timeouts_;
};

}  // namespace tutti
