#include <tutti/runtime/transport/nccl_transport.h>

#include <algorithm>

namespace tutti::nccl {
namespace {

class NcclTransport final : public Transport {
 public:
  explicit NcclTransport(std::shared_ptr<Comm> comm)
      : comm_(std::move(comm)),
        staging_(std::make_unique<cuda::Owned>(comm_->gpu().allocate(2 * piece_bytes))) {}
  NcclTransport(const NcclTransport&) = delete;
  NcclTransport& operator=(const NcclTransport&) = delete;

  // Freeing would wait for a kernel that may never end.
  ~NcclTransport() override {
    if (!is_under_way_) return;
    comm_->abort();
    if (comm_->is_borrowed()) std::ignore = staging_.release();
  }

  int rank() const override { return comm_->rank(); }
  int ranks() const override { return comm_->ranks(); }

  void start(std::span<const Message> sends, std::span<const Message> receives,
             const std::shared_ptr<void>&) override {
    if (sends.size() != 1 || receives.size() != 1)
      throw InternalError("a bootstrap over NCCL exchanges one message at a time");
    send_ = sends[0];
    receive_ = receives[0];
    start_piece();
  }

  std::optional<int> poll() override {
    if (!is_under_way_) return std::nullopt;
    comm_->poll();
    if (!comm_->gpu().is_idle(comm_->own_stream())) return receive_.peer;
    is_under_way_ = false;
    // Only now, since a copy to the host waits for the stream with no deadline.
    const std::size_t received = piece_of(receive_);
    copy(receive_.bytes.data(), inbox(), received);
    comm_->gpu().wait(comm_->own_stream(), comm_->timeout(), "copy a message");
    send_.bytes = send_.bytes.subspan(piece_of(send_));
    receive_.bytes = receive_.bytes.subspan(received);
    start_piece();
    return is_under_way_ ? std::optional(receive_.peer) : std::nullopt;
  }

 private:
  static constexpr std::size_t piece_bytes = 64 << 10;

  static std::size_t piece_of(const Message& message) {
    return std::min(piece_bytes, message.bytes.size());
  }
  std::byte* outbox() const { return staging_->get(); }
  std::byte* inbox() const { return staging_->get() + piece_bytes; }

  void copy(void* to, const void* from, std::size_t bytes) const {
    comm_->gpu().copy_async(to, from, bytes, comm_->own_stream());
  }

  void start_piece() {
    if (send_.bytes.empty() && receive_.bytes.empty()) return;
    copy(outbox(), send_.bytes.data(), piece_of(send_));
    is_under_way_ = true;
    comm_->group([&](Handle handle) {
      send(handle, {outbox(), piece_of(send_)}, send_.peer, comm_->own_stream());
      receive(handle, {inbox(), piece_of(receive_)}, receive_.peer, comm_->own_stream());
    });
  }

  std::shared_ptr<Comm> comm_;
  std::unique_ptr<cuda::Owned> staging_;
  Message send_;  // what is left of each
  Message receive_;
  bool is_under_way_ = false;
};

}  // namespace

std::unique_ptr<Transport> make_transport(std::shared_ptr<Comm> comm) {
  return std::make_unique<NcclTransport>(std::move(comm));
}

}  // namespace tutti::nccl
