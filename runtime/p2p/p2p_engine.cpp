#include <tutti/dsl/support/index.h>
#include <tutti/runtime/bootstrap/shm_bootstrap.h>
#include <tutti/runtime/common/opaque_type.h>
#include <tutti/runtime/p2p/p2p_engine.h>

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace tutti {
namespace {

/// Carries a rank's messages to itself, as one copy once both ends are posted.
class SelfTransport final : public P2pTransport {
 public:
  SelfTransport(Bootstrap& bootstrap, BufferAccess& buffers)
      : P2pTransport(bootstrap), buffers_(buffers) {}

  bool advance(Transfer& transfer) override {
    if (transfer.is_send) {
      if (transfer.has_started) return transfer.is_complete = send_ == nullptr;
      send_ = &transfer;
      return transfer.has_started = true;
    }
    if (send_ == nullptr) return false;
    require_match(transfer, send_->header);
    if (transfer.data != send_->data && transfer.bytes() > 0)
      buffers_.copy(transfer.data, send_->data, transfer.bytes());
    send_ = nullptr;
    return transfer.is_complete = true;
  }

  bool can_peek() const override { return true; }

  std::optional<MessageHeader> peek(int /*peer*/) override {
    return send_ != nullptr ? std::optional(send_->header) : std::nullopt;
  }

  bool is_notified() const override { return true; }

 private:
  BufferAccess& buffers_;
  const Transfer* send_ = nullptr;  // The send that waits for its receive.
};

}  // namespace

P2pEngine::P2pEngine(Bootstrap& bootstrap, TrafficClass traffic,
                     std::unique_ptr<BufferAccess> buffers, std::unique_ptr<P2pTransport> local,
                     std::unique_ptr<P2pTransport> remote)
    : bootstrap_(bootstrap),
      traffic_(traffic),
      buffers_(std::move(buffers)),
      transports_{std::make_unique<SelfTransport>(bootstrap, *buffers_), std::move(local),
                  std::move(remote)},
      spinner_(dynamic_cast<ShmBootstrap*>(&bootstrap)),
      peers_(bootstrap.ranks()) {
  for (int peer = 0; peer < bootstrap.ranks(); ++peer)
    peers_[peer].transport =
        transports_[transports_[1] && transports_[1]->reaches(peer) ? 1 : 2].get();
  peers_[bootstrap.rank()].transport = transports_[0].get();
}

void P2pEngine::post(std::span<Transfer> transfers) {
  const int rank = bootstrap_.rank();
  const auto require_transport = [&](int peer, bool needs_matching) {
    const P2pTransport* transport = peers_[peer].transport;
    if (transport == nullptr)
      throw UsageError(
          fmt::format("rank {}: a send or a receive cannot reach rank {} over a plain Transport",
                      rank, peer),
          "implement TaggedTransport");
    if (needs_matching && !transport->can_peek())
      throw UsageError(fmt::format(
          "rank {}: NCCL carries the messages of rank {}, and has neither tags nor receives from "
          "any rank",
          rank, peer));
  };
  // A receive joins `pending_` only when its message arrives. Reserving its place now keeps the
  // timing of a repeated call from deciding whether that call allocates.
  pending_.reserve(std::bit_ceil(pending_.size() + matcher_.waiting().size() + transfers.size()));
  for (Transfer& transfer : transfers) {
    for (int peer = 0; transfer.source != nullptr && peer < length(peers_); ++peer)
      require_transport(peer, /*needs_matching=*/true);
    require_transport(transfer.peer, /*needs_matching=*/transfer.header.tag != 0);
    if (traffic_ == p2p_traffic && !transfer.is_send && peers_[transfer.peer].transport->can_peek())
      matcher_.add(transfer);
    else
      enqueue(transfer);
  }
}

void P2pEngine::enqueue(Transfer& transfer) {
  transfer.sequence = queue_of(transfer).posted++;
  peers_[transfer.peer].transport->post(transfer);
  pending_.push_back(&transfer);
}

bool P2pEngine::match_from(int peer) {
  const Queue& receives = peers_[peer].queues[0];
  if (receives.completed < receives.posted) return false;
  const std::optional<MessageHeader> header = peers_[peer].transport->peek(peer);
  if (header) enqueue(matcher_.match(peer, *header));
  return header.has_value();
}

// A rank that has left the job must not fail a receive that another rank can still satisfy.
bool P2pEngine::match_from_any_rank() {
  for (int peer = 0; peer < length(peers_); ++peer) {
    try {
      if (!peers_[peer].is_unreachable && match_from(peer)) return true;
    } catch (const EnvironmentError&) {
      peers_[peer].is_unreachable = true;
    }
  }
  return false;
}

bool P2pEngine::match_messages() {
  bool has_matched = matcher_.deliver_claimed([&](Transfer& receive, const Transfer& message) {
    peers_[receive.peer].transport->require_match(receive, message.header);
    if (receive.bytes() > 0) buffers_->copy(receive.data, message.data, receive.bytes());
    receive.is_complete = true;
  });
  // A match may remove a receive from the list. The one that this loop then skips has its turn in
  // the next call.
  for (std::size_t index = 0; index < matcher_.waiting().size(); ++index) {
    const Transfer& receive = *matcher_.waiting()[index];
    has_matched |= receive.source != nullptr ? match_from_any_rank() : match_from(receive.peer);
  }
  return has_matched;
}

// Sends go first, because looking for a peer's message takes a cache miss.
bool P2pEngine::progress() {
  const bool has_advanced = advance_pending();
  if (matcher_.is_idle() || !match_messages()) return has_advanced;
  advance_pending();
  return true;
}

bool P2pEngine::advance_pending() {
  bool has_advanced = false;
  auto kept = pending_.begin();
  for (Transfer* transfer : pending_) {
    Queue& queue = queue_of(*transfer);
    if (transfer->sequence == queue.completed)
      has_advanced |= peers_[transfer->peer].transport->advance(*transfer);
    if (transfer->is_complete)
      ++queue.completed;
    else
      *kept++ = transfer;
  }
  pending_.erase(kept, pending_.end());
  return has_advanced;
}

void P2pEngine::run(std::span<Transfer> transfers, const Describer& describe) {
  post(transfers);
  while (!std::ranges::all_of(transfers, &Transfer::is_complete))
    if (!progress()) wait_for_progress({}, /*is_interrupt_notified=*/true, describe);
}

void P2pEngine::wait_for_progress(const std::function<bool()>& interrupt,
                                  bool is_interrupt_notified, const Describer& describe) {
  const auto poll = [&] { return progress() || (interrupt && interrupt()); };
  if (spinner_ != nullptr ? spinner_->spin(poll) : poll()) return;

  const auto describe_peers = [&](const WaitCondition::PeerFilter& filter) {
    return describe_wait(filter, describe);
  };
  const auto is_notified = [&](const Transfer* transfer) {
    if (transfer->source != nullptr) return spinner_ != nullptr;
    return peers_[transfer->peer].transport->is_notified();
  };
  const auto may_leave = [&](int peer) {
    return peers_[peer].transport != nullptr && peers_[peer].transport->completes_in_groups();
  };
  bootstrap_.block({std::ref(poll), std::ref(describe_peers), traffic_,
                    is_interrupt_notified && std::ranges::all_of(pending_, is_notified) &&
                        std::ranges::all_of(matcher_.waiting(), is_notified),
                    std::ref(may_leave)},
                   bootstrap_.timeout(traffic_));
}

// This names a receive if there is one, because a send is often blocked only because its peer is.
std::optional<Diagnostic> P2pEngine::describe_wait(const WaitCondition::PeerFilter& filter,
                                                   const Describer& describe) const {
  // A receive from any rank waits for all other ranks at once.
  const auto accepts_all_others = [&] {
    for (int peer = 0; peer < length(peers_); ++peer)
      if (peer != bootstrap_.rank() && !filter(peer)) return false;
    return length(peers_) > 1 || filter(0);
  };
  for (const Transfer* receive : matcher_.waiting())
    if (receive->source != nullptr ? accepts_all_others() : filter(receive->peer))
      return describe_transfer(*receive);
  for (const bool is_send : {false, true})
    for (const Transfer* transfer : pending_)
      if (transfer->is_send == is_send &&
          peers_[transfer->peer].transport->is_blocking(*transfer) && filter(transfer->peer))
        return describe ? describe(*transfer) : describe_transfer(*transfer);
  return std::nullopt;
}

Diagnostic P2pEngine::describe_transfer(const Transfer& transfer) const {
  const MessageHeader& header = transfer.header;
  const std::string elements =
      fmt::format("{} {} elements{}", header.count, movable_type_name(header.type),
                  header.tag != 0 ? fmt::format(" with tag {}", header.tag) : "");
  const int rank = bootstrap_.rank();
  if (transfer.is_send)
    return {.message = fmt::format("rank {} waits for rank {} to receive {}", rank, transfer.peer,
                                   elements)};
  if (transfer.source != nullptr)
    return {.message = fmt::format("rank {} waits for {} from any rank", rank, elements)};
  return {.message =
              fmt::format("rank {} waits for {} from rank {}", rank, elements, transfer.peer)};
}

void P2pEngine::cancel() {
  pending_.clear();
  for (const std::unique_ptr<P2pTransport>& transport : transports_)
    if (transport) transport->cancel();
  matcher_ = {};
}

}  // namespace tutti
