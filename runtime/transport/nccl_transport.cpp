#include <tutti/runtime/transport/nccl_transport.h>

#include <algorithm>

namespace tutti::nccl {
namespace {

class NcclTransport final : public Transport {
 public:
  explicit NcclTransport(std::shared_ptr<Comm> comm)
      : comm_(std::move(comm)),
        staging_(std::make_unique<cuda::OwnedMemory>(comm_->gpu().allocate(2 * max_piece_bytes))) {}
  NcclTransport(const NcclTransport&) = delete;
  NcclTransport& operator=(const NcclTransport&) = delete;

  // With a message in flight, cudaFree would wait for a kernel that may never end. So abort NCCL,
  // or leak the buffer if the communicator is the application's and cannot be aborted.
  ~NcclTransport() override {
    if (!is_in_flight_) return;
    comm_->abort();
    if (comm_->is_borrowed()) std::ignore = staging_.release();
  }

  int rank() const override { return comm_->rank(); }
  int ranks() const override { return comm_->ranks(); }

  void start(std::span<const Message> sends, std::span<const Message> receives,
             const std::shared_ptr<void>&) override {
    if (sends.size() > 1 || receives.size() > 1)
      throw InternalError("a bootstrap over NCCL exchanges one message at a time");
    send_ = sends.empty() ? Message{} : sends[0];
    receive_ = receives.empty() ? Message{} : receives[0];
    start_piece();
  }

  std::optional<int> poll() override {
    if (!is_in_flight_) return std::nullopt;
    comm_->poll();
    if (!comm_->gpu().is_idle(comm_->setup_stream())) return awaited_peer();
    is_in_flight_ = false;
    // Copy only after the stream is idle, because cudaMemcpyAsync to pageable host memory waits for
    // the stream with no timeout.
    const std::size_t received = next_piece_bytes(receive_);
    copy(receive_.bytes.data(), receive_buffer(), received);
    comm_->gpu().wait(comm_->setup_stream(), comm_->timeout(), "copy a message");
    send_.bytes = send_.bytes.subspan(next_piece_bytes(send_));
    receive_.bytes = receive_.bytes.subspan(received);
    start_piece();
    return is_in_flight_ ? std::optional(awaited_peer()) : std::nullopt;
  }

 private:
  static constexpr std::size_t max_piece_bytes = 64 << 10;

  static std::size_t next_piece_bytes(const Message& message) {
    return std::min(max_piece_bytes, message.bytes.size());
  }
  int awaited_peer() const { return (receive_.bytes.empty() ? send_ : receive_).peer; }
  std::byte* send_buffer() const { return staging_->get(); }
  std::byte* receive_buffer() const { return staging_->get() + max_piece_bytes; }

  void copy(void* to, const void* from, std::size_t bytes) const {
    if (bytes > 0) comm_->gpu().copy_async(to, from, bytes, comm_->setup_stream());
  }

  void start_piece() {
    if (send_.bytes.empty() && receive_.bytes.empty()) return;
    copy(send_buffer(), send_.bytes.data(), next_piece_bytes(send_));
    is_in_flight_ = true;
    comm_->group([&](Handle handle) {
      if (!send_.bytes.empty())
        send(handle, {send_buffer(), next_piece_bytes(send_)}, send_.peer, comm_->setup_stream());
      if (!receive_.bytes.empty())
        receive(handle, {receive_buffer(), next_piece_bytes(receive_)}, receive_.peer,
                comm_->setup_stream());
    });
  }

  std::shared_ptr<Comm> comm_;
  std::unique_ptr<cuda::OwnedMemory> staging_;
  Message send_;  // `send_` and `receive_` hold the bytes that remain.
  Message receive_;
  bool is_in_flight_ = false;
};

}  // namespace

std::unique_ptr<Transport> make_transport(std::shared_ptr<Comm> comm) {
  return std::make_unique<NcclTransport>(std::move(comm));
}

}  // namespace tutti::nccl
