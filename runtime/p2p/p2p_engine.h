// Drives a rank's two-sided messages, each over the transport that suits its peer. The engine runs
// `send` and `recv`, the uneven collectives, and the rounds of a plan that spans several hosts.
//
// All posted transfers progress together, in turns of one step each, and no step waits for a peer.
// So a set of transfers completes if each has a matching one that is posted, in whatever order.
// The exception is NCCL, which runs groups of transfers in order (see nccl_p2p.h).
#pragma once

#include <tutti/runtime/p2p/tag_matcher.h>

#include <array>

namespace tutti {

/// One thread at a time may use an engine.
class P2pEngine {
 public:
  /// Describes a blocked transfer in an error message.
  using Describer = std::function<Diagnostic(const Transfer&)>;

  /// `local` carries the transfers with the peers that it reaches, and `remote` those with all
  /// other peers. Either may be null.
  P2pEngine(Bootstrap& bootstrap, TrafficClass traffic, std::unique_ptr<BufferAccess> buffers,
            std::unique_ptr<P2pTransport> local, std::unique_ptr<P2pTransport> remote);

  /// Posts the transfers, and blocks until they are complete.
  void run(std::span<Transfer> transfers, const Describer& describe = {});

  /// Posts the transfers, and returns at once.
  void post(std::span<Transfer> transfers);

  /// Blocks until some transfer has advanced, or `interrupt` returns true. `is_interrupt_notified`
  /// says whether ShmBootstrap::notify follows a change of `interrupt`.
  void wait_for_progress(const std::function<bool()>& interrupt, bool is_interrupt_notified,
                         const Describer& describe = {});

  /// Called after a failure. Drops the posted transfers, and stops all accesses to their buffers.
  void cancel();

 private:
  /// The transfers with one peer in one direction.
  struct Queue {
    std::uint64_t posted = 0;
    std::uint64_t completed = 0;
  };

  struct Peer {
    P2pTransport* transport = nullptr;
    std::array<Queue, 2> queues{};  // Indexed by `is_send`.
    bool is_unreachable = false;    // A receive from any rank has found the connection broken.
  };

  Queue& queue_of(const Transfer& transfer) {
    return peers_[transfer.peer].queues[transfer.is_send ? 1 : 0];
  }

  /// Appends a transfer to the queue of its peer and direction.
  void enqueue(Transfer& transfer);

  /// Gives the next message from each awaited peer to the matcher, and delivers the unexpected
  /// messages that receives have claimed. Returns whether it did either.
  bool match_messages();
  bool advance_pending();
  bool match_from(int peer);
  bool match_from_any_rank();

  /// Describes the first blocked transfer whose peer passes the filter.
  std::optional<Diagnostic> describe_wait(const WaitCondition::PeerFilter& filter,
                                          const Describer& describe) const;

  /// Gives each transfer one turn. Returns whether any has advanced.
  bool progress();
  Diagnostic describe_transfer(const Transfer& transfer) const;

  Bootstrap& bootstrap_;
  TrafficClass traffic_;
  std::unique_ptr<BufferAccess> buffers_;
  std::array<std::unique_ptr<P2pTransport>, 3> transports_;  // For this rank, local and remote.
  /// Null unless all peers are local. Only then is spinning useful, as other polls are slow.
  const ShmBootstrap* spinner_ = nullptr;
  std::vector<Peer> peers_;
  std::vector<Transfer*> pending_;  // In the order in which they were posted.
  TagMatcher matcher_;              // Has the receives of `p2p_traffic` until they are matched.
};

}  // namespace tutti
