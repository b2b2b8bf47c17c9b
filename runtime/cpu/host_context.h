// The two back ends whose data is in the host's memory.
#pragma once

#include <tutti/runtime/bootstrap/message_bootstrap.h>
#include <tutti/runtime/bootstrap/shm_bootstrap.h>
#include <tutti/runtime/common/backend_context.h>
#include <tutti/runtime/memory/allocator.h>

namespace tutti::cpu {

/// What they have in common.
class HostContext : public BackendContext {
 public:
  HostContext(Bootstrap& bootstrap, std::shared_ptr<Allocator> allocator)
      : bootstrap_(bootstrap), allocator_(std::move(allocator)) {}

  std::shared_ptr<Allocator> allocator() const final { return allocator_; }

  std::shared_ptr<std::byte> allocate(std::size_t bytes) final {
    return allocator_->allocate(bytes);
  }

  std::shared_ptr<std::byte> register_memory(std::byte* data, std::size_t bytes) final {
    return allocator_->register_memory(data, bytes);
  }

  void barrier() final { bootstrap_.barrier(); }

 private:
  Bootstrap& bootstrap_;
  std::shared_ptr<Allocator> allocator_;
};

/// The cpu back end. The bootstrap must outlive the result, here and below.
std::unique_ptr<BackendContext> make_shm_context(ShmBootstrap& bootstrap,
                                                 const CommunicatorOptions& options);

/// The mpi back end, which runs rounds over the bootstrap's Transport.
std::unique_ptr<BackendContext> make_message_context(MessageBootstrap& bootstrap,
                                                     const CommunicatorOptions& options);

}  // namespace tutti::cpu
