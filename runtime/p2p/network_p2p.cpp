#include <tutti/runtime/memory/heap.h>
#include <tutti/runtime/p2p/network_p2p.h>

#include <algorithm>
#include <cstring>

namespace tutti {
namespace {

constexpr std::int64_t max_message_bytes = 1 << 30;

/// Carries each transfer on its own, over a TaggedTransport.
///
/// A transfer begins with a message that has its header and, if the transfer is small, its data.
/// The receiver has room for the longest such message, so a mismatch cannot overflow a buffer. The
/// data of a larger transfer follows in messages that the receiver posts after it has checked the
/// header.
class TaggedP2p final : public P2pTransport {
 public:
  TaggedP2p(Bootstrap& bootstrap, TaggedTransport& transport, TrafficClass traffic)
      : P2pTransport(bootstrap),
        transport_(transport),
        tag_(tag_of(traffic)),
        bounce_bytes_(std::clamp<std::int64_t>((64 << 20) / bootstrap.ranks(), 64 << 10, 1 << 20)),
        directions_(bootstrap.ranks()) {}

  bool advance(Transfer& transfer) override {
    Direction& direction = directions_[transfer.peer][transfer.is_send ? 1 : 0];
    const bool is_first_step = !direction.request;
    if (is_first_step) post_first_message(transfer, direction);
    if (!direction.test()) return is_first_step;
    direction.request.reset();
    if (!transfer.has_started) direction.data_bytes = inline_bytes_of(transfer);
    if (!transfer.is_send) unpack(transfer, direction);
    transfer.has_started = true;
    transfer.moved_bytes += direction.data_bytes;
    transfer.is_complete = transfer.moved_bytes == transfer.bytes();
    if (!transfer.is_complete) post_data(transfer, direction);
    return true;
  }

  bool can_peek() const override { return true; }

  std::optional<MessageHeader> peek(int peer) override {
    Direction& direction = directions_[peer][0];
    if (!direction.request) post_first_message({.peer = peer}, direction);
    return direction.test() ? std::optional(direction.header()) : std::nullopt;
  }

  void cancel() override { directions_.clear(); }

 private:
  static constexpr std::int64_t header_bytes = sizeof(MessageHeader);
  /// With its headers, such a message is within Open MPI's eager limit for TCP, which is 64 KiB.
  static constexpr std::int64_t max_inline_bytes = 63 << 10;

  /// The message in flight with one peer in one direction.
  struct Direction {
    std::shared_ptr<std::byte> bounce;
    std::unique_ptr<TaggedTransport::Request> request;
    bool is_complete = false;  // A completed request must not be tested again.
    std::int64_t data_bytes = 0;

    bool test() { return is_complete = is_complete || request->test(); }

    MessageHeader header() const {
      MessageHeader header;
      std::memcpy(&header, bounce.get(), header_bytes);
      return header;
    }
  };

  /// Returns how much data travels with the header.
  static std::int64_t inline_bytes_of(const Transfer& transfer) {
    return transfer.bytes() <= max_inline_bytes ? transfer.bytes() : 0;
  }

  void post_message(const Transfer& transfer, Direction& direction, std::span<std::byte> bytes,
                    const std::shared_ptr<void>& memory) {
    direction.is_complete = false;
    direction.request = transfer.is_send ? transport_.send({transfer.peer, bytes}, tag_, memory)
                                         : transport_.receive({transfer.peer, bytes}, tag_, memory);
  }

  void post_first_message(const Transfer& transfer, Direction& direction) {
    if (!direction.bounce) direction.bounce = allocate_zeros(bounce_bytes_);
    std::byte* bounce = direction.bounce.get();
    const std::int64_t data_bytes = transfer.is_send ? inline_bytes_of(transfer) : max_inline_bytes;
    if (transfer.is_send) {
      std::memcpy(bounce, &transfer.header, header_bytes);
      std::copy_n(transfer.data, data_bytes, bounce + header_bytes);
    }
    post_message(transfer, direction, {bounce, bounce + header_bytes + data_bytes},
                 direction.bounce);
  }

  void post_data(const Transfer& transfer, Direction& direction) {
    std::byte* data = transfer.data + transfer.moved_bytes;
    direction.data_bytes =
        std::min(transfer.bytes() - transfer.moved_bytes,
                 transfer.staging != nullptr ? max_message_bytes : bounce_bytes_);
    if (transfer.staging != nullptr)
      return post_message(transfer, direction, {data, data + direction.data_bytes},
                          *transfer.staging);
    std::byte* bounce = direction.bounce.get();
    if (transfer.is_send) std::memcpy(bounce, data, direction.data_bytes);
    post_message(transfer, direction, {bounce, bounce + direction.data_bytes}, direction.bounce);
  }

  void unpack(const Transfer& receive, const Direction& direction) const {
    const std::byte* bounce = direction.bounce.get();
    if (!receive.has_started) {
      require_match(receive, direction.header());
      std::copy_n(bounce + header_bytes, direction.data_bytes, receive.data);
    } else if (receive.staging == nullptr) {
      std::memcpy(receive.data + receive.moved_bytes, bounce, direction.data_bytes);
    }
  }

  TaggedTransport& transport_;
  int tag_;
  std::int64_t bounce_bytes_;
  std::vector<std::array<Direction, 2>> directions_;  // Indexed by peer, and then by `is_send`.
};

/// Carries the transfers of a collective call over a plain Transport, as whole groups. Both ends of
/// a transfer must post it in the same group.
///
/// A plain Transport needs equal sizes at both ends. The bootstrap has already checked that for the
/// rounds of a plan. For other transfers, a first group exchanges the headers.
class GroupP2p final : public P2pTransport {
 public:
  GroupP2p(Bootstrap& bootstrap, Transport& transport)
      : P2pTransport(bootstrap), transport_(transport) {}

  void post(Transfer& transfer) override { group_.push_back(&transfer); }

  bool advance(Transfer& transfer) override {
    if (transfer.has_started) return transfer.is_complete = true;
    if (phase_ != Phase::idle) awaited_ = transport_.poll();
    if (awaited_) return false;
    if (phase_ == Phase::headers) check_headers();
    if (phase_ == Phase::data)
      finish();
    else
      start(phase_ == Phase::idle && transfer.staging == nullptr ? Phase::headers : Phase::data);
    return true;
  }

  bool is_blocking(const Transfer& transfer) const override { return awaited_ == transfer.peer; }

 private:
  enum class Phase : std::uint8_t { idle, headers, data };

  std::span<std::byte> source_of(Transfer& transfer) const {
    if (phase_ == Phase::headers) return std::as_writable_bytes(std::span(&transfer.header, 1));
    return {transfer.data, transfer.data + transfer.bytes()};
  }

  /// Calls `visit` with each transfer, and the part of the bounce buffer that belongs to it.
  template <class Visit>
  void for_each_bounce(Visit visit) const {
    for (std::byte* next = bounce_.get(); Transfer * transfer : group_) {
      const std::size_t bytes = source_of(*transfer).size();
      visit(*transfer, std::span(std::exchange(next, next + bytes), bytes));
    }
  }

  void start(Phase phase) {
    phase_ = phase;
    sends_.clear();
    receives_.clear();
    const auto add = [&](const Transfer& transfer, std::span<std::byte> bytes) {
      for (std::size_t at = 0; at < bytes.size(); at += max_message_bytes)
        (transfer.is_send ? sends_ : receives_)
            .push_back(
                {transfer.peer,
                 bytes.subspan(at, std::min<std::size_t>(max_message_bytes, bytes.size() - at))});
    };
    if (const std::shared_ptr<void>* staging = group_[0]->staging) {
      for (Transfer* transfer : group_) add(*transfer, source_of(*transfer));
      return transport_.start(sends_, receives_, *staging);
    }
    std::size_t total_bytes = 0;
    for (Transfer* transfer : group_) total_bytes += source_of(*transfer).size();
    bounce_ = allocate_buffer(total_bytes);
    for_each_bounce([&](Transfer& transfer, std::span<std::byte> bounce) {
      if (transfer.is_send) std::ranges::copy(source_of(transfer), bounce.begin());
      add(transfer, bounce);
    });
    transport_.start(sends_, receives_, bounce_);
  }

  void check_headers() const {
    for_each_bounce([&](const Transfer& transfer, std::span<std::byte> bounce) {
      MessageHeader header;
      std::memcpy(&header, bounce.data(), sizeof header);
      if (!transfer.is_send) require_match(transfer, header);
    });
  }

  /// Sets `has_started` in each transfer, so that its next turn completes it.
  void finish() {
    if (bounce_)
      for_each_bounce([](const Transfer& transfer, std::span<std::byte> bounce) {
        if (!transfer.is_send) std::ranges::copy(bounce, transfer.data);
      });
    for (Transfer* transfer : group_) transfer->has_started = true;
    group_.clear();
    bounce_.reset();
    phase_ = Phase::idle;
  }

  Transport& transport_;
  Phase phase_ = Phase::idle;
  std::vector<Transfer*> group_;
  std::shared_ptr<std::byte> bounce_;
  std::vector<Transport::Message> sends_;
  std::vector<Transport::Message> receives_;
  std::optional<int> awaited_;
};

}  // namespace

std::unique_ptr<P2pTransport> make_network_p2p(MessageBootstrap& bootstrap, TrafficClass traffic) {
  if (TaggedTransport* tagged = bootstrap.tagged_transport())
    return std::make_unique<TaggedP2p>(bootstrap, *tagged, traffic);
  if (traffic == p2p_traffic) return nullptr;
  return std::make_unique<GroupP2p>(bootstrap, *bootstrap.transport());
}

}  // namespace tutti
