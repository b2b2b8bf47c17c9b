#include <tutti/runtime/cpu/host_context.h>
#include <tutti/runtime/cpu/strided_copy.h>
#include <tutti/runtime/p2p/network_p2p.h>
#include <tutti/runtime/p2p/p2p_engine.h>
#include <tutti/runtime/p2p/shm_p2p.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

namespace tutti::cpu {
namespace {

std::shared_ptr<ShmSegment> segment_of(Bootstrap& bootstrap) {
  return bootstrap.local() != nullptr ? bootstrap.local()->segment() : nullptr;
}

/// Threads export a buffer as its address, and processes as its offset in their segment.
class HostBufferAccess final : public BufferAccess {
 public:
  explicit HostBufferAccess(std::shared_ptr<ShmSegment> segment) : segment_(std::move(segment)) {}

  void copy(void* to, const void* from, std::size_t bytes) override {
    std::memmove(to, from, bytes);
  }

  std::optional<std::uintptr_t> export_buffer(int, const std::byte* data,
                                              std::int64_t bytes) override {
    if (segment_) return segment_->offset_of(data, bytes);
    return std::bit_cast<std::uintptr_t>(data);
  }

  const std::byte* import_buffer(std::uintptr_t exported) const override {
    return segment_ ? segment_->base() + exported : std::bit_cast<const std::byte*>(exported);
  }

 private:
  std::shared_ptr<ShmSegment> segment_;
};

}  // namespace

HostContext::HostContext(Bootstrap& bootstrap, CommunicatorOptions options)
    : bootstrap_(bootstrap),
      options_(std::move(options)),
      allocator_(make_host_allocator(segment_of(bootstrap))) {}

std::string_view HostContext::transport_to(int peer) const {
  return bootstrap_.local_rank_of(peer) != none ? "shared memory" : "messages";
}

void HostContext::copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  std::copy_n(from, bytes, to);
}

void HostContext::copy_strided(std::span<const StridedCopy> copies) { cpu::copy_strided(copies); }

std::shared_ptr<P2pEngine> HostContext::make_engine(TrafficClass traffic) {
  auto buffers = std::make_unique<HostBufferAccess>(segment_of(bootstrap_));
  auto* messages = dynamic_cast<MessageBootstrap*>(&bootstrap_);
  std::unique_ptr<P2pTransport> local;
  if (bootstrap_.local() != nullptr) local = make_shm_p2p(bootstrap_, traffic, *buffers, options_);
  return std::make_shared<P2pEngine>(
      bootstrap_, traffic, std::move(buffers), std::move(local),
      messages != nullptr ? make_network_p2p(*messages, traffic) : nullptr);
}

}  // namespace tutti::cpu
