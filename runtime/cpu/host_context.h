// The two backends whose buffers are in host memory: cpu (shm_context.cpp) and mpi
// (message_context.cpp).
#pragma once

#include <tutti/runtime/bootstrap/message_bootstrap.h>
#include <tutti/runtime/bootstrap/shm_bootstrap.h>
#include <tutti/runtime/common/backend_context.h>
#include <tutti/runtime/memory/allocator.h>

namespace tutti::cpu {

/// The base class of both host backends.
class HostContext : public BackendContext {
 public:
  HostContext(Bootstrap& bootstrap, CommunicatorOptions options);

  std::shared_ptr<Allocator> allocator() const final { return allocator_; }

  std::shared_ptr<std::byte> allocate(std::size_t bytes) final {
    return allocator_->allocate(bytes);
  }

  std::shared_ptr<std::byte> register_memory(std::byte* data, std::size_t bytes) final {
    return allocator_->register_memory(data, bytes);
  }

  void barrier() final { bootstrap_.barrier(); }

  std::string_view transport_to(int peer) const final;
  void copy(std::byte* to, const std::byte* from, std::size_t bytes) final;
  void copy_strided(std::span<const StridedCopy> copies) final;

 private:
  std::shared_ptr<P2pEngine> make_engine(TrafficClass traffic) final;

  Bootstrap& bootstrap_;
  CommunicatorOptions options_;
  std::shared_ptr<Allocator> allocator_;
};

/// Creates the cpu backend. `bootstrap` must outlive the result.
std::unique_ptr<BackendContext> make_shm_context(ShmBootstrap& bootstrap,
                                                 const CommunicatorOptions& options);

/// Creates the mpi backend, which sends its data through shared memory to the bootstrap's local
/// ranks, and over its Transport to the others. `bootstrap` must outlive the result.
std::unique_ptr<BackendContext> make_message_context(MessageBootstrap& bootstrap,
                                                     const CommunicatorOptions& options);

}  // namespace tutti::cpu
