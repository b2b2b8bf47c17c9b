#include <tutti/runtime/bootstrap/shm_bootstrap.h>
#include <tutti/runtime/p2p/p2p_engine.h>

#include <fmt/core.h>

#include <algorithm>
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
  for (Transfer& transfer : transfers) {
    P2pTransport* transport = peers_[transfer.peer].transport;
    if (transport == nullptr)
      throw UsageError(
          fmt::format("rank {}: a send or a receive cannot reach rank {} over a plain Transport",
                      bootstrap_.rank(), transfer.peer),
          "implement TaggedTransport");
    transfer.sequence = queue_of(transfer).posted++;
    transport->post(transfer);
    pending_.push_back(&transfer);
  }
}

bool P2pEngine::progress() {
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
  while (!pending_.empty())
    if (!progress()) wait_for_progress({}, /*is_interrupt_notified=*/true, describe);
}

void P2pEngine::wait_for_progress(const std::function<bool()>& interrupt,
                                  bool is_interrupt_notified, const Describer& describe) {
  const auto poll = [&] { return progress() || (interrupt && interrupt()); };
  if (spinner_ != nullptr ? spinner_->spin(poll) : poll()) return;

  // Name a receive if there is one, because a send is often blocked only because its peer is.
  const auto describe_wait = [&](const WaitCondition::PeerFilter& filter) {
    for (const bool is_send : {false, true})
      for (const Transfer* transfer : pending_)
        if (transfer->is_send == is_send &&
            peers_[transfer->peer].transport->is_blocking(*transfer) && filter(transfer->peer))
          return std::optional(describe ? describe(*transfer) : describe_transfer(*transfer));
    return std::optional<Diagnostic>();
  };
  const bool is_notified = std::ranges::all_of(pending_, [&](const Transfer* transfer) {
    return peers_[transfer->peer].transport->is_notified();
  });
  bootstrap_.block(
      {std::ref(poll), std::ref(describe_wait), traffic_, is_notified && is_interrupt_notified},
      bootstrap_.timeout());
}

Diagnostic P2pEngine::describe_transfer(const Transfer& transfer) const {
  const std::string elements =
      fmt::format("{} {} elements", transfer.header.count, name(transfer.header.type));
  const int rank = bootstrap_.rank();
  if (transfer.is_send)
    return {.message = fmt::format("rank {} waits for rank {} to receive {}", rank, transfer.peer,
                                   elements)};
  return {.message =
              fmt::format("rank {} waits for {} from rank {}", rank, elements, transfer.peer)};
}

void P2pEngine::cancel() {
  pending_.clear();
  for (const std::unique_ptr<P2pTransport>& transport : transports_)
    if (transport) transport->cancel();
}

}  // namespace tutti
