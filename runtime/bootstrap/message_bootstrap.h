// The bootstrap of a rank that reaches the others only by messages.
//
// Every call begins with a small all-to-all agreement, in log n rounds. That finds a disagreement
// or a bad argument before any data moves, so every later message has the size that its receiver
// expects.
#pragma once

#include <tutti/runtime/bootstrap/bootstrap.h>
#include <tutti/runtime/transport.h>

namespace tutti {

class MessageBootstrap final : public Bootstrap {
 public:
  MessageBootstrap(std::unique_ptr<Transport> transport, Seconds timeout);

  /// Runs one group of messages. If the time runs out, returns the peer that it was waiting for.
  [[nodiscard]] std::optional<int> exchange(std::span<const Transport::Message> sends,
                                            std::span<const Transport::Message> receives,
                                            const std::shared_ptr<void>& memory, Seconds timeout);

  void begin(const CallRecord& call) override;
  void end() override { has_begun_ = false; }
  [[noreturn]] void abort_comm(const std::exception_ptr& error) override;
  void publish_error(const std::exception_ptr& error) override;
  std::optional<int> poll_peers() override;
  void barrier() override {}  // `begin` was one.
  void allgather_bytes(std::span<const std::byte> own, std::span<std::byte> all,
                       Seconds timeout) override;
  std::shared_ptr<Bootstrap> split(const std::vector<int>& members) override;

 private:
  /// What is known of some ranks' calls. Merging it twice does no harm.
  struct Digest {
    std::uint64_t min_history = 0;
    std::uint64_t max_history = 0;
    std::uint32_t types = 0;  // A bit for each.
    std::uint32_t has_error = 0;
  };

  void agree(const CallRecord& call, const std::exception_ptr& error);
  void send_receive(int to, std::span<std::byte> sent, int from, std::span<std::byte> received,
                    const std::shared_ptr<void>& memory, Seconds timeout);

  std::unique_ptr<Transport> transport_;
  std::shared_ptr<std::array<Digest, 2>> digests_;  // This rank's, and the one that it receives.
  bool has_begun_ = false;
  bool has_aborted_ = false;
  std::exception_ptr error_;
};

}  // namespace tutti
