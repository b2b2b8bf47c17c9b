// The Bootstrap for ranks that do not all share memory, and so reach each other through the
// messages of a Transport. The ranks of one host may also have a ShmBootstrap of their own, the
// local bootstrap, through which they see each other's calls, errors and deaths.
//
// Checking calls. `begin_call` allreduces a small CallDigest with the dissemination algorithm, in
// log2(ranks) rounds. That finds mismatched calls before any data moves, so every later message has
// the size that its receiver expects. A call that signs its messages (see CallRecord) skips the
// allreduce if the transport can take a message of an unexpected size. A TaggedTransport can, and
// so can NCCL. Two ranks in different calls may then both wait to receive. So a rank that has been
// blocked for some time compares its calls with the awaited peer's, through the ControlChannel.
//
// Failure. Over a TaggedTransport, a failing rank sends its error to all others through the
// ControlChannel. Any other Transport has no way to do that during a call, so peers on other hosts
// time out. But if a rank fails before `begin_call`, for example on a bad argument, its
// `abort_comm` takes part in that allreduce with an error flag set, and all ranks then throw its
// error.
#pragma once

#include <tutti/runtime/bootstrap/control_channel.h>
#include <tutti/runtime/bootstrap/join_host.h>

namespace tutti {

class MessageBootstrap final : public Bootstrap {
 public:
  /// `is_nccl` means that the transport's messages go through the GPUs.
  MessageBootstrap(std::shared_ptr<Transport> transport, Seconds timeout, bool is_nccl = false);
  ~MessageBootstrap() override;

  /// Collective. Tells the bootstrap where the ranks are. Until then it treats each rank as a host.
  void set_hosts(HostGroup group);

  const std::shared_ptr<Transport>& transport() const { return transport_; }
  bool is_nccl() const { return is_nccl_; }
  /// Returns null unless the transport is a TaggedTransport.
  TaggedTransport* tagged_transport() const { return tagged_; }

  CallLog& log() const override { return group_.local ? group_.local->log() : *private_log_; }
  std::vector<int> hosts() const override { return group_.hosts; }
  ShmBootstrap* local() override { return group_.local.get(); }
  int local_rank_of(int rank) const override { return local_ranks_[rank]; }

  void begin_call(const CallRecord& call) override;
  void end_call() override;
  void publish_error(const std::exception_ptr& error) override;
  [[noreturn]] void abort_comm(TrafficClass traffic) override;
  void throw_if_failed() override;
  UsageError diagnose_mismatch(int peer) override;
  std::vector<Note> last_calls() override;
  void block(const WaitCondition& condition, Seconds timeout) override;
  std::optional<int> poll_peers() override;
  void poll_occasionally() override;
  void require_thread_safety() const override;
  void leave() override;
  void barrier() override {}  // `begin_call` has already acted as a barrier.
  void allgather_bytes(std::span<const std::byte> own, std::span<std::byte> all) override;
  ByteString scatter(std::vector<ByteString> parts) override;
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

  /// Sends and receives at once. An empty message is left out. `memory` owns the messages' bytes.
  void send_receive(Transport::Message send, Transport::Message receive,
                    const std::shared_ptr<void>& memory);

  /// Returns the communicator's first error, or null.
  std::exception_ptr first_error();

  /// Asks `peers` for their calls, and waits a short time for their answers.
  void query_and_wait(std::span<const int> peers);

  std::unique_ptr<CallLog> private_log_ = std::make_unique<CallLog>();
  std::shared_ptr<Transport> transport_;
  TaggedTransport* tagged_;
  bool is_nccl_;
  HostGroup group_;
  std::vector<int> local_ranks_;
  std::optional<ControlChannel> control_;
  std::atomic<unsigned> unpolled_calls_ = 0;
  // This rank's digest, and the receive buffer for a peer's.
  std::shared_ptr<std::array<CallDigest, 2>> digests_;
  bool is_in_call_ = false;  // Stays set if the call fails.
  std::atomic<bool> is_in_allreduce_ = false;
  std::atomic<bool> is_reporting_error_ = false;  // Set once `abort_comm` has joined the allreduce.
  std::atomic<bool> has_error_ = false;           // Set once this rank has published an error.
  std::mutex error_mutex_;
  std::exception_ptr error_;
};

}  // namespace tutti
