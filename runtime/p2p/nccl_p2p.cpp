#include <tutti/runtime/p2p/nccl_p2p.h>

#include <fmt/core.h>

#include <algorithm>
#include <deque>

namespace tutti::nccl {
namespace {

/// A MessageHeader as it travels. A receive's words start as `unwritten`.
struct alignas(32) WireHeader {
  static constexpr std::uint64_t unwritten = UINT64_MAX;

  std::uint64_t signature = unwritten;
  std::uint64_t count = unwritten;
  std::uint64_t type = unwritten;
};

/// Returns the header if it has arrived. A GPU may be writing it, which ThreadSanitizer would
/// report on the emulated GPU.
[[gnu::no_sanitize_thread]] std::optional<MessageHeader> read_header(
    const volatile WireHeader& wire) {
  const std::uint64_t signature = wire.signature;
  const std::uint64_t count = wire.count;
  const std::uint64_t type = wire.type;
  constexpr std::uint64_t unwritten = WireHeader::unwritten;
  if (signature == unwritten || count == unwritten || type == unwritten) return std::nullopt;
  return MessageHeader{signature, static_cast<std::int64_t>(count), static_cast<DataType>(type)};
}

class NcclP2p final : public P2pTransport {
 public:
  NcclP2p(Bootstrap& bootstrap, std::shared_ptr<Comm> comm)
      : P2pTransport(bootstrap),
        capacity_(std::max(4096, 2 * comm->ranks())),
        headers_(cuda::allocate_mapped(capacity_ * sizeof(WireHeader))),
        stream_(comm->gpu().make_stream()),
        comm_(std::move(comm)) {}

  void post(Transfer& transfer) override {
    if (posted_.size() == capacity_)
      throw UsageError(fmt::format("rank {}: at most {} messages can be pending in NCCL",
                                   comm_->rank(), capacity_));
    posted_.push_back(&transfer);
  }

  bool advance(Transfer& transfer) override {
    if (transfer.has_started) return transfer.is_complete = true;
    // Each pass of the engine polls once, for the oldest transfer.
    if (&transfer != posted_.front()) return false;
    if (in_flight_ == 0) {
      start_group();
      return true;
    }
    // NCCL may fail on a message of the wrong size, but the headers give the better error.
    bool is_done = false;
    const PackedError error = capture_error([&] {
      // Until `poll_group` returns true, NCCL has not queued the group's kernel on the stream.
      is_done = comm_->poll_group() && comm_->gpu().is_idle(stream_.get());
    });
    for (std::size_t index = 0; index < in_flight_; ++index)
      if (const std::optional header = read_header(header_at(index));
          header && !posted_[index]->is_send)
        require_match(*posted_[index], *header);
    error.throw_if_error();
    if (!is_done) return false;
    for (; in_flight_ > 0; --in_flight_, posted_.pop_front()) posted_.front()->has_started = true;
    return true;
  }

  /// A receive whose header has arrived is not the cause of a wait.
  bool is_blocking(const Transfer& transfer) const override {
    const std::size_t index = std::ranges::find(posted_, &transfer) - posted_.begin();
    return index < in_flight_ && (transfer.is_send || !read_header(header_at(index)));
  }

  bool completes_in_groups() const override { return true; }

  void cancel() override {
    posted_.clear();
    comm_->abort();
    if (std::exchange(in_flight_, 0) > 0)
      capture_error([&] { comm_->gpu().wait(stream_.get(), comm_->timeout(), "stop NCCL"); });
  }

 private:
  WireHeader& header_at(std::size_t index) const {
    return reinterpret_cast<WireHeader*>(headers_.get())[index];
  }

  void start_group() {
    in_flight_ = posted_.size();
    comm_->start_group([&](Handle handle) {
      for (std::size_t index = 0; const Transfer* transfer : posted_) {
        const auto& [signature, count, type, tag] = transfer->header;
        WireHeader& header = header_at(index++);
        header = transfer->is_send ? WireHeader{signature, static_cast<std::uint64_t>(count),
                                                static_cast<std::uint64_t>(type)}
                                   : WireHeader{};
        for (const std::span bytes :
             {std::span<std::byte>(std::as_writable_bytes(std::span(&header, 1))),
              std::span(transfer->data, transfer->bytes())}) {
          if (bytes.empty()) continue;
          transfer->is_send ? send(handle, bytes, transfer->peer, stream_.get())
                            : receive(handle, bytes, transfer->peer, stream_.get());
        }
      }
    });
  }

  std::size_t capacity_;
  cuda::OwnedMemory headers_;  // One for each transfer in flight.
  cuda::OwnedStream stream_;
  std::shared_ptr<Comm> comm_;
  /// The first `in_flight_` are the current group. When it ends they leave this list, and their
  /// `has_started` is set, so that their next turn completes them.
  std::deque<Transfer*> posted_;
  std::size_t in_flight_ = 0;
};

}  // namespace

std::unique_ptr<P2pTransport> make_p2p(Bootstrap& bootstrap, std::shared_ptr<Comm> comm) {
  return std::make_unique<NcclP2p>(bootstrap, std::move(comm));
}

}  // namespace tutti::nccl
