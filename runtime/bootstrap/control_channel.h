// The out-of-band messages of a MessageBootstrap over a TaggedTransport. They take the place of
// what ranks on one host read in shared memory: the first error, and each other's call logs.
//
// A rank looks for these messages only while it is blocked, and once in many calls. So they add
// almost nothing to a call, but a rank that is not in a call does not answer.
#pragma once

#include <tutti/runtime/bootstrap/call_log.h>
#include <tutti/runtime/common/packed_error.h>
#include <tutti/runtime/common/traffic_class.h>
#include <tutti/runtime/transport.h>

#include <map>
#include <mutex>

namespace tutti {

/// The tags of a TaggedTransport. Tag 0 is that of Transport::start.
constexpr int tag_of(TrafficClass traffic) { return 1 + traffic; }
inline constexpr int control_tag = TaggedTransport::control_tag;
static_assert(tag_of(p2p_traffic) < control_tag);

/// Any thread may call a ControlChannel if the transport is thread-safe. No function blocks.
class ControlChannel {
 public:
  /// `id` must be the same on all ranks, and unique to the communicator. `transport` and `log` must
  /// outlive the channel.
  ControlChannel(TaggedTransport& transport, const CallLog& log, std::uint64_t id)
      : transport_(transport), log_(log), id_(id) {}

  /// Sends this rank's calls to `peer`, and asks for the peer's.
  void query(int peer);

  /// Returns the calls that `peer` has sent since the last `query`, if it has answered.
  std::optional<RecentCalls> answer_of(int peer);

  /// Sends `error` to every rank, unless this rank has already sent or received an error.
  void broadcast_error(const std::exception_ptr& error);

  /// Handles the messages that have arrived. Throws if one holds an error, or shows that its sender
  /// has made different calls.
  void poll();

 private:
  struct Message {
    enum class Kind : std::uint8_t { query, answer, error };

    /// MPI may deliver a late message of a freed communicator to a new one. The ID reveals that.
    std::uint64_t id = 0;
    Kind kind = Kind::query;
    RecentCalls calls{};
    PackedError error{};
  };

  void send(int peer, const std::shared_ptr<Message>& message);
  void send_calls(int peer, Message::Kind kind);
  void handle(int peer, const Message& message);

  TaggedTransport& transport_;
  const CallLog& log_;
  std::uint64_t id_;
  std::mutex mutex_;  // Guards the members below.
  std::vector<std::unique_ptr<TaggedTransport::Request>> sends_;
  std::shared_ptr<Message> incoming_ = std::make_shared<Message>();
  int incoming_peer_ = 0;
  std::unique_ptr<TaggedTransport::Request> receive_;  // Null unless `incoming_` is arriving.
  std::map<int, RecentCalls> answers_;
  bool has_spread_error_ = false;
};

}  // namespace tutti
