#include <tutti/dsl/support/index.h>
#include <tutti/runtime/bootstrap/shm_bootstrap.h>
#include <tutti/runtime/common/iteration.h>
#include <tutti/runtime/p2p/shm_p2p.h>

#include <algorithm>
#include <cstring>

namespace tutti {
namespace {

constexpr std::int64_t fifo_slots = 8;

/// The start of a FIFO. Its slots follow, each a FifoSlot and then the data of a larger piece.
struct alignas(64) FifoControl {
  std::atomic<std::uint64_t> consumed;  // The pieces that the receiver has finished with.
};

struct alignas(64) FifoSlot {
  static constexpr std::int64_t inline_bytes = 32;

  std::atomic<std::uint64_t> sequence;  // The number of the piece in the slot, from 1.
  std::uint64_t signature;
  std::int64_t count;
  DataType type;
  bool is_rendezvous;
  int tag;
  /// A small message, which then arrives in the same cache line as its flag. In a rendezvous, the
  /// exported address.
  alignas(8) std::array<std::byte, inline_bytes> data;

  MessageHeader header() const { return {signature, count, type, tag}; }
};

static_assert(sizeof(FifoSlot) == 64);

constexpr std::int64_t min_fifo_bytes = sizeof(FifoControl) + fifo_slots * sizeof(FifoSlot);

/// One rank's end of a FIFO.
struct FifoEnd {
  std::shared_ptr<std::byte> memory;  // Null until the first message.
  std::int64_t host_slot_bytes = 0;
  BufferAccess::DeviceSlots device{};
  std::uint64_t position = 0;         // The pieces that this end has written, or read.
  std::uint64_t cached_consumed = 0;  // For the sender: `consumed`, as last loaded.

  FifoControl& control() const { return *reinterpret_cast<FifoControl*>(memory.get()); }

  FifoSlot& slot() const {
    return *reinterpret_cast<FifoSlot*>(memory.get() + sizeof(FifoControl) +
                                        position % fifo_slots *
                                            (sizeof(FifoSlot) + host_slot_bytes));
  }

  /// Returns the part of the current slot that holds the next piece of `transfer`.
  std::span<std::byte> piece(const Transfer& transfer) const {
    const std::int64_t remaining = transfer.bytes() - transfer.moved_bytes;
    const auto first = [&](std::byte* data, std::int64_t capacity) {
      return std::span(data, std::min(remaining, capacity));
    };
    if (const std::int64_t bytes = device.bytes / fifo_slots; device.first != nullptr)
      return first(device.first + position % fifo_slots * bytes, bytes);
    if (remaining <= FifoSlot::inline_bytes) return first(slot().data.data(), remaining);
    return first(reinterpret_cast<std::byte*>(&slot() + 1), host_slot_bytes);
  }

  bool has_consumed(std::uint64_t pieces) {
    return cached_consumed >= pieces ||
           (cached_consumed = control().consumed.load(std::memory_order_acquire)) >= pieces;
  }
};

class ShmP2p final : public P2pTransport {
 public:
  ShmP2p(Bootstrap& bootstrap, TrafficClass traffic, BufferAccess& buffers,
         const CommunicatorOptions& options)
      : P2pTransport(bootstrap),
        local_(*bootstrap.local()),
        traffic_(traffic),
        buffers_(buffers),
        outgoing_(local_.ranks()),
        incoming_(local_.ranks()) {
    for (int peer = 0; peer < bootstrap.ranks(); ++peer)
      local_ranks_.push_back(bootstrap.local_rank_of(peer));
    // The FIFOs to all local peers together take at most 8 MiB, unless there are very many.
    const std::int64_t share = (8 << 20) / fifo_slots / local_.ranks();
    slot_bytes_ = round_up(std::min(std::clamp<std::int64_t>(share, 1 << 10, 32 << 10),
                                    options.slice_bytes.value_or(INT32_MAX)),
                           sizeof(FifoSlot));
    // A rendezvous saves a copy, but makes the sender wait for the receiver. If the two share a
    // core, that wait is a context switch.
    min_rendezvous_bytes_ = local_.has_core_per_rank() ? 2 << 10 : 64 << 10;
    if (!options.zero_copy) min_rendezvous_bytes_ = INT64_MAX;
  }

  bool reaches(int peer) const override {
    return local_ranks_[peer] != none && buffers_.prefers_shared_memory(local_ranks_[peer]);
  }

  bool advance(Transfer& transfer) override {
    const int peer = local_ranks_[transfer.peer];
    return transfer.is_send ? advance_send(transfer, peer) : advance_receive(transfer, peer);
  }

  bool can_peek() const override { return true; }

  std::optional<MessageHeader> peek(int peer) override {
    const FifoSlot* slot = next_slot(local_ranks_[peer]);
    return slot != nullptr ? std::optional(slot->header()) : std::nullopt;
  }

  bool is_notified() const override { return true; }

 private:
  bool advance_send(Transfer& send, int peer) {
    FifoEnd& fifo = outgoing_[peer];
    if (!fifo.memory) connect(peer);
    if (send.has_started && send.moved_bytes == 0)  // A rendezvous has been offered.
      return send.is_complete = fifo.has_consumed(fifo.position);
    if (fifo.position >= fifo_slots && !fifo.has_consumed(fifo.position - fifo_slots + 1))
      return false;

    FifoSlot& slot = fifo.slot();
    std::optional<std::uintptr_t> exported;
    if (!send.has_started && send.bytes() >= min_rendezvous_bytes_)
      exported = buffers_.export_buffer(peer, send.data, send.bytes());
    if (exported) {
      std::memcpy(slot.data.data(), &*exported, sizeof *exported);
    } else {
      const std::span piece = fifo.piece(send);
      if (!piece.empty()) buffers_.copy(piece.data(), send.data + send.moved_bytes, piece.size());
      send.moved_bytes += std::ssize(piece);
      send.is_complete = send.moved_bytes == send.bytes();
    }
    slot.signature = send.header.signature;
    slot.count = send.header.count;
    slot.type = send.header.type;
    slot.tag = send.header.tag;
    slot.is_rendezvous = exported.has_value();
    slot.sequence.store(++fifo.position, std::memory_order_release);
    local_.notify(peer, traffic_);
    return send.has_started = true;
  }

  /// Returns the slot with the next piece from `peer`, or null if that has not been written yet.
  const FifoSlot* next_slot(int peer) {
    const FifoEnd& fifo = incoming_[peer];
    if (!fifo.memory && !accept(peer)) return nullptr;
    const FifoSlot& slot = fifo.slot();
    return slot.sequence.load(std::memory_order_acquire) == fifo.position + 1 ? &slot : nullptr;
  }

  bool advance_receive(Transfer& receive, int peer) {
    const FifoSlot* slot = next_slot(peer);
    if (slot == nullptr) return false;
    require_match(receive, slot->header());

    FifoEnd& fifo = incoming_[peer];
    if (slot->is_rendezvous) {
      copy_from_sender(receive, *slot);
    } else if (const std::span piece = fifo.piece(receive); !piece.empty()) {
      buffers_.copy(receive.data + receive.moved_bytes, piece.data(), piece.size());
      receive.moved_bytes += std::ssize(piece);
    }
    receive.is_complete = receive.moved_bytes == receive.bytes();
    fifo.control().consumed.store(++fifo.position, std::memory_order_release);
    local_.notify(peer, traffic_);
    return true;
  }

  void copy_from_sender(Transfer& receive, const FifoSlot& slot) {
    std::uintptr_t exported = 0;
    std::memcpy(&exported, slot.data.data(), sizeof exported);
    // A collective call is one access from its beginning to its end.
    if (traffic_ == p2p_traffic) local_.begin_access(traffic_);
    const std::byte* message = buffers_.import_buffer(exported);
    if (receive.reader != nullptr)
      (*receive.reader)(receive, message);
    else
      buffers_.copy(receive.data, message, receive.bytes());
    if (traffic_ == p2p_traffic) local_.end_access(traffic_);
    receive.moved_bytes = receive.bytes();
  }

  void connect(int peer) {
    FifoEnd& fifo = outgoing_[peer];
    fifo.device = buffers_.device_slots(local_.rank(), peer);
    fifo.host_slot_bytes = fifo.device.first == nullptr ? slot_bytes_ : 0;
    fifo.memory =
        local_.connect(peer, traffic_, min_fifo_bytes + fifo_slots * fifo.host_slot_bytes);
  }

  /// Accepts all new connections, and returns whether `peer` has one.
  bool accept(int peer) {
    while (auto connection = local_.accept(traffic_)) {
      FifoEnd& fifo = incoming_[connection->peer];
      fifo.memory = std::move(connection->memory);
      fifo.host_slot_bytes = (connection->bytes - min_fifo_bytes) / fifo_slots;
      fifo.device = buffers_.device_slots(connection->peer, local_.rank());
    }
    return incoming_[peer].memory != nullptr;
  }

  ShmBootstrap& local_;
  TrafficClass traffic_;
  BufferAccess& buffers_;
  std::vector<int> local_ranks_;
  std::int64_t slot_bytes_ = 0;
  std::int64_t min_rendezvous_bytes_ = 0;
  std::vector<FifoEnd> outgoing_;  // Indexed by local rank, as is `incoming_`.
  std::vector<FifoEnd> incoming_;
};

}  // namespace

std::unique_ptr<P2pTransport> make_shm_p2p(Bootstrap& bootstrap, TrafficClass traffic,
                                           BufferAccess& buffers,
                                           const CommunicatorOptions& options) {
  return std::make_unique<ShmP2p>(bootstrap, traffic, buffers, options);
}

}  // namespace tutti
