// The interface for running tutti over a message-passing layer of the caller's choice. Implement
// Transport and pass it to Communicator::from_transport. mpi.h has the implementation for MPI.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/error.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

namespace tutti {

/// Nonblocking point-to-point messages between ranks, in host memory. Messages have no tags: those
/// from one rank to another must be matched in the order in which they were posted. An
/// implementation reports a failure by throwing an EnvironmentError.
class TUTTI_API Transport {
 public:
  struct Message {
    int peer = 0;                  ///< The destination of a send, or the source of a receive.
    std::span<std::byte> bytes{};  ///< Shorter than 2^31 bytes, and equally long at both ends.
  };

  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int ranks() const = 0;

  /// Posts a group of sends and receives, and returns without waiting. tutti calls this only after
  /// the previous group has completed. `memory` owns the messages' bytes. If a message can neither
  /// complete nor be canceled, the transport must keep a copy of `memory` alive.
  virtual void start(std::span<const Message> sends, std::span<const Message> receives,
                     const std::shared_ptr<void>& memory) = 0;

  /// Makes progress on the current group without blocking. Returns the peer of a message that is
  /// still incomplete, or nullopt once the whole group has completed.
  virtual std::optional<int> poll() = 0;

  /// Collective. Returns a new transport that connects the ranks that pass the same `color`, in
  /// which this rank is `new_rank`. Only Communicator::split needs this; the default throws a
  /// UsageError.
  virtual std::unique_ptr<Transport> split(int /*color*/, int /*new_rank*/) {
    throw UsageError("this communicator's transport cannot be split");
  }
};

}  // namespace tutti
