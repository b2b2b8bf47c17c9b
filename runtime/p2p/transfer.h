// One end of a two-sided message, and the interface of the transports that carry such messages.
//
// A transport matches the messages from one rank to another in the order in which they were posted.
// Each starts with a MessageHeader, which the receiver compares with its own before it accepts the
// data. Tags are built on top of that: see tag_matcher.h.
#pragma once

#include <tutti/runtime/bootstrap/bootstrap.h>

namespace tutti {

struct MessageHeader {
  /// In a collective call, a hash of the rank's calls so far. In a send or a receive, 0.
  std::uint64_t signature = 0;
  std::int64_t count = 0;  ///< In elements.
  DataType type = DataType::u8;
  int tag = 0;
};

/// A send or a receive. Its owner must keep it in place until it completes or is canceled.
struct Transfer {
  using Reader = std::function<void(const Transfer&, const std::byte* message)>;

  int peer = 0;
  bool is_send = false;
  std::byte* data = nullptr;
  MessageHeader header{};
  /// Owns `data` if that is in the staging pool. Null for a buffer of the caller, which a transport
  /// must not expose to a message that it cannot cancel. Both ends agree on whether this is null.
  const std::shared_ptr<void>* staging = nullptr;
  /// Set while this is an unmatched receive from any rank. The sender is stored there and in
  /// `peer`.
  int* source = nullptr;
  /// Optional, for a receive. If the sender's buffer is accessible, a transport calls this with it
  /// instead of copying the message to `data`.
  const Reader* reader = nullptr;

  // The remaining fields are the state of a posted transfer.
  std::uint64_t sequence = 0;  ///< Counts the earlier transfers with the same peer and direction.
  std::int64_t moved_bytes = 0;
  bool has_started = false;
  bool is_complete = false;

  std::int64_t bytes() const { return header.count * size_of(header.type); }
};

/// Carries one rank's transfers of one TrafficClass, to and from some of its peers.
class P2pTransport {
 public:
  explicit P2pTransport(Bootstrap& bootstrap) : bootstrap_(bootstrap) {}
  P2pTransport(const P2pTransport&) = delete;
  P2pTransport& operator=(const P2pTransport&) = delete;
  virtual ~P2pTransport() = default;

  virtual bool reaches(int /*peer*/) const { return true; }

  /// Called once for each transfer, in order. A transport that starts whole groups at once collects
  /// the transfers here.
  virtual void post(Transfer& /*transfer*/) {}

  /// Does the next step of the oldest incomplete transfer with its peer and direction, if that is
  /// possible without waiting for the peer. Returns whether it did. The last step sets
  /// `is_complete`.
  virtual bool advance(Transfer& transfer) = 0;

  /// Returns whether the transport implements `peek`, which tags need.
  virtual bool can_peek() const { return false; }

  /// Returns the header of the next message from `peer`, if it has arrived. No receive from that
  /// peer may be incomplete.
  virtual std::optional<MessageHeader> peek(int /*peer*/) { return std::nullopt; }

  /// Returns whether an incomplete transfer may be the reason that the rank is blocked.
  virtual bool is_blocking(const Transfer& /*transfer*/) const { return true; }

  /// Returns whether transfers complete only as whole groups. A transfer may then still be pending
  /// long after its peer has completed it.
  virtual bool completes_in_groups() const { return false; }

  /// Returns whether the peer calls ShmBootstrap::notify when a transfer can advance.
  virtual bool is_notified() const { return false; }

  /// Called after a failure. Stops all accesses to the caller's buffers.
  virtual void cancel() {}

  /// Throws a UsageError that names both ends, unless `sent` is the header that `receive` expects.
  void require_match(const Transfer& receive, const MessageHeader& sent) const {
    const MessageHeader& own = receive.header;
    if (sent.signature != own.signature || sent.count != own.count ||
        (sent.type != own.type && own.count > 0))
      throw_mismatch(receive, sent);
  }

 private:
  [[noreturn]] void throw_mismatch(const Transfer& receive, const MessageHeader& sent) const;

  Bootstrap& bootstrap_;
};

/// How a rank reaches the buffers of its own and its local peers' transfers.
class BufferAccess {
 public:
  /// The slots of a FIFO in GPU memory.
  struct DeviceSlots {
    std::byte* first = nullptr;
    std::int64_t bytes = 0;  ///< Of all slots together.
  };

  virtual ~BufferAccess() = default;

  /// Copies between a buffer and any memory, and waits for the copy.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;

  /// Returns a value from which local rank `peer` gets the buffer's address with `import_buffer`,
  /// or nullopt if that peer cannot access the buffer.
  virtual std::optional<std::uintptr_t> export_buffer(int peer, const std::byte* data,
                                                      std::int64_t bytes) = 0;
  virtual const std::byte* import_buffer(std::uintptr_t exported) const = 0;

  /// Returns false if another transport is better than shared memory for local rank `peer`.
  virtual bool prefers_shared_memory(int /*peer*/) const { return true; }

  /// Returns the slots for the messages between two local ranks, one of which is this one. If
  /// `first` is null, the messages pass through shared host memory.
  virtual DeviceSlots device_slots(int /*sender*/, int /*receiver*/) const { return {}; }
};

}  // namespace tutti
