// The interfaces for running tutti over a message-passing layer of the caller's choice. Implement
// TaggedTransport, or the simpler Transport, and pass it to Communicator::from_transport. mpi.h has
// the implementation for MPI.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/error.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace tutti {

/// Nonblocking point-to-point messages between ranks, in host memory. Messages have no tags: those
/// from one rank to another must be matched in the order in which they were posted. An
/// implementation reports a failure by throwing an EnvironmentError.
///
/// This interface carries every collective, but not Communicator::send and Communicator::recv.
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

  /// Returns whether several threads may call this transport at once, while the application uses
  /// the message-passing layer too. Asynchronous calls over the transport need that.
  virtual bool is_thread_safe() const { return false; }

  /// Called between two polls that found nothing to do. A transport whose messages other threads
  /// complete may sleep here, to leave them the core. It must return within about 0.1 ms, because
  /// the rank may be waiting for shared memory too.
  virtual void wait_briefly() {}

  /// Makes progress on the application's own messages, without blocking. Returns false if this
  /// transport never does that. If it does and all ranks are on one host, tutti uses only shared
  /// memory, but keeps the transport and calls this while it waits. Any thread may call it.
  virtual bool progress_application() { return false; }
};

/// A Transport whose messages have tags and complete one by one, as MPI's do. It also carries
/// Communicator::send and Communicator::recv, brings an error to every rank, and saves each
/// collective call a round of messages.
class TUTTI_API TaggedTransport : public Transport {
 public:
  /// tutti uses the tags from 0 to `control_tag`. A message with that last tag reports an error or
  /// asks for a rank's state, and may never be received.
  static constexpr int control_tag = 3;

  /// A posted send or receive. tutti destroys an incomplete one only after a failure or at
  /// shutdown, and before the transport. The destructor must then cancel the message, or keep its
  /// memory alive.
  class Request {
   public:
    virtual ~Request() = default;

    /// Makes progress without blocking, and returns whether the message has completed.
    virtual bool test() = 0;
  };

  /// These post one message, and return without waiting. Messages with the same sender, receiver
  /// and tag match in the order in which they were posted. A receive's buffer may be longer than
  /// the message. `memory` owns the bytes.
  virtual std::unique_ptr<Request> send(const Message& message, int tag,
                                        const std::shared_ptr<void>& memory) = 0;
  virtual std::unique_ptr<Request> receive(const Message& message, int tag,
                                           const std::shared_ptr<void>& memory) = 0;

  /// Returns a rank that has sent a message with `tag` for which no receive is posted yet, if any.
  virtual std::optional<int> probe(int tag) = 0;

  void start(std::span<const Message> sends, std::span<const Message> receives,
             const std::shared_ptr<void>& memory) final {
    for (const Message& message : receives)
      group_.emplace_back(message.peer, receive(message, 0, memory));
    for (const Message& message : sends)
      group_.emplace_back(message.peer, send(message, 0, memory));
  }

  std::optional<int> poll() final {
    std::erase_if(group_, [](const auto& posted) { return posted.second->test(); });
    return group_.empty() ? std::nullopt : std::optional(group_.front().first);
  }

  /// Internal. Destroys the requests of a group that will never complete.
  void cancel_group() { group_.clear(); }

 private:
  std::vector<std::pair<int, std::unique_ptr<Request>>> group_;  // Each request has its peer.
};

}  // namespace tutti
