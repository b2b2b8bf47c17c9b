// Runs a communicator's sends and receives, on the caller's thread or on a progress thread.
//
// A blocking group runs on the caller's thread if no asynchronous one is pending. All others go to
// the progress thread, which drives all pending groups together. Groups
// are posted to the engine in the order of their calls, each once its StreamMarker is reached.
#pragma once

#include <tutti/runtime/comm/async_request.h>
#include <tutti/runtime/comm/progress_thread.h>
#include <tutti/runtime/common/backend_context.h>
#include <tutti/runtime/p2p/transfer.h>

#include <list>

namespace tutti {

class P2pQueue {
 public:
  P2pQueue(std::shared_ptr<Bootstrap> bootstrap, BackendContext& context)
      : bootstrap_(std::move(bootstrap)), context_(context) {}

  /// Both functions fail the communicator on an error. `submit` may report it through the request.
  void run(std::span<const P2pOp> ops);
  AsyncRequest submit(std::span<const P2pOp> ops);

 private:
  struct Group {
    std::vector<Transfer> transfers;
    StreamMarker marker;
    std::shared_ptr<AsyncRequest::State> request;
  };

  /// Checks the arguments, and logs the call.
  void make_transfers(std::span<const P2pOp> ops, std::vector<Transfer>& transfers) const;

  /// The progress thread's job. It returns once no group is pending.
  void drive();
  void drive_until_done();

  /// Marks the communicator as failed.
  void publish(const std::exception_ptr& error);

  /// Like `publish`, for the thread that uses the engine. Stops the transfers, and throws the
  /// communicator's first error.
  [[noreturn]] void abort_and_throw(const std::exception_ptr& error);

  std::shared_ptr<Bootstrap> bootstrap_;
  BackendContext& context_;
  std::vector<Transfer> blocking_transfers_;

  std::mutex mutex_;  // Guards `submitted_`.
  std::list<Group> submitted_;
  std::atomic<bool> has_submitted_ = false;
  std::list<Group>
      waiting_;  // For their markers. Only the progress thread uses this and `posted_`.
  std::list<Group> posted_;
  std::optional<ProgressThread> thread_;  // Started by the first asynchronous call.
};

}  // namespace tutti
