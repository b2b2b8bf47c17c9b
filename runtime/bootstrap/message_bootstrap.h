// The Bootstrap for ranks that can reach each other only through the messages of a Transport.
//
// `begin_call` allreduces a small CallDigest with the dissemination algorithm, in log2(ranks)
// rounds. That finds mismatched calls before any data moves, so every later message has the size
// that its receiver expects. If a rank fails before `begin_call`, for example on a bad argument,
// its `abort_comm` takes part in that allreduce with an error flag set, and all ranks then throw
// its error. A failure later in a call is not propagated: peers see it as a timeout.
#pragma once

#include <tutti/runtime/bootstrap/bootstrap.h>
#include <tutti/runtime/transport.h>

namespace tutti {

class MessageBootstrap final : public Bootstrap {
 public:
  MessageBootstrap(std::unique_ptr<Transport> transport, Seconds timeout);

  /// Runs one group of messages to completion, and returns nullopt. On a timeout, returns the peer
  /// of an incomplete message. `memory` owns the messages' bytes; see Transport::start.
  [[nodiscard]] std::optional<int> exchange(std::span<const Transport::Message> sends,
                                            std::span<const Transport::Message> receives,
                                            const std::shared_ptr<void>& memory, Seconds timeout);

  void begin_call(const CallRecord& call) override;
  void end_call() override { is_in_call_ = false; }
  [[noreturn]] void abort_comm(const std::exception_ptr& error) override;
  void publish_error(const std::exception_ptr& error) override;
  std::optional<int> poll_peers() override;
  void barrier() override {}  // `begin_call` has already acted as a barrier.
  void allgather_bytes(std::span<const std::byte> own, std::span<std::byte> all,
                       Seconds timeout) override;
  std::shared_ptr<Bootstrap> split(const std::vector<int>& members) override;

 private:
  /// A summary of the current calls of one or more ranks. Merging the same digest twice changes
  /// nothing. The dissemination algorithm needs that, because it counts some ranks twice when the
  /// number of ranks is not a power of two.
  struct CallDigest {
    std::uint64_t min_hash = 0;
    std::uint64_t max_hash = 0;
    std::uint32_t types = 0;  // A bit mask of the DataTypes seen.
    std::uint32_t has_error = 0;
  };

  /// Collective. Throws on all ranks if any rank passes an error or the calls differ.
  void allreduce_digest(const CallRecord& call, const std::exception_ptr& error);
  void send_receive(int to, std::span<std::byte> sent, int from, std::span<std::byte> received,
                    const std::shared_ptr<void>& memory, Seconds timeout);

  std::unique_ptr<Transport> transport_;
  // This rank's digest, and the receive buffer for a peer's.
  std::shared_ptr<std::array<CallDigest, 2>> digests_;
  bool is_in_call_ = false;
  bool has_aborted_ = false;
  std::exception_ptr error_;
};

}  // namespace tutti
