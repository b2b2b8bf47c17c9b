// One rank that reaches the others only by messages.
//
// Every call begins with a word from all to all, in log n rounds. That finds a disagreement or a
// bad argument before any data moves, so every later message has the size that its receiver
// expects.
#pragma once

#include <tutti/runtime/bootstrap/bootstrap.h>
#include <tutti/runtime/common/packed_error.h>
#include <tutti/runtime/transport.h>

namespace tutti {

class MessageTeam final : public Team {
 public:
  /// `wishes` are the caller's options, whose back end may be another.
  MessageTeam(std::unique_ptr<Transport> transport, const CommunicatorOptions& wishes);

  int rank() const { return transport_->rank(); }

  /// One group of messages. Gives the peer that it was waiting for, if the time ran out.
  [[nodiscard]] std::optional<int> exchange(std::span<const Transport::Message> sends,
                                            std::span<const Transport::Message> receives,
                                            const std::shared_ptr<void>& memory, Seconds timeout);

  std::shared_ptr<Allocator> allocator(int) const override { return make_host_allocator(); }
  void begin(int rank, const CallRecord& call) override;
  void end(int) override { has_begun_ = false; }
  [[noreturn]] void abandon(int rank, const std::exception_ptr& error) override;
  void barrier(int) override {}  // `begin` was one
  void allgather(int rank, std::span<const std::byte> own, std::span<std::byte> all,
                 Seconds timeout) override;
  std::shared_ptr<Team> split(int rank, const std::vector<int>& members) override;
  std::unique_ptr<Executor> prepare(const Script& script) override;
  std::optional<int> look_around(int) override {
    if (error_) std::rethrow_exception(error_);
    return std::nullopt;
  }
  void leave(int) override {}

 private:
  /// What is known of some ranks' calls. Merging it twice does no harm.
  struct Digest {
    std::uint64_t least_history = 0;
    std::uint64_t most_history = 0;
    std::uint32_t types = 0;  // a bit for each
    std::uint32_t has_error = 0;
  };

  void agree(const CallRecord& call, const std::exception_ptr& error);
  void swap_with(int to, std::span<std::byte> sent, int from, std::span<std::byte> received,
                 const std::shared_ptr<void>& memory, Seconds timeout);

  std::unique_ptr<Transport> transport_;
  CommunicatorOptions wishes_;
  std::shared_ptr<std::array<Digest, 2>> digests_;  // this rank's, and the one that it receives
  bool has_begun_ = false;
  std::exception_ptr error_;
};

/// Shared memory where all ranks are on one host, unless the options ask for messages.
std::shared_ptr<Team> join_transport(std::unique_ptr<Transport> transport,
                                     const CommunicatorOptions& options);

}  // namespace tutti
