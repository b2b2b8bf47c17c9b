// The interface to a backend's memory, and its implementation for host memory.
#pragma once

#include <cstddef>
#include <memory>

namespace tutti {

/// Allocates, registers and copies host or GPU memory. An Allocator may outlive its communicator.
class Allocator {
 public:
  virtual ~Allocator() = default;

  virtual std::shared_ptr<std::byte> allocate(std::size_t bytes) = 0;

  /// Makes the caller's memory accessible to peers for as long as the result lives. Throws a
  /// UsageError if the memory cannot be registered.
  virtual std::shared_ptr<std::byte> register_memory(std::byte* data, std::size_t bytes) = 0;

  /// Copies between this allocator's memory and host memory, in either direction. Blocks until
  /// done.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
};

class ShmSegment;

/// Returns an allocator that allocates from `segment`, or from the heap if `segment` is null.
std::shared_ptr<Allocator> make_host_allocator(std::shared_ptr<ShmSegment> segment = nullptr);

}  // namespace tutti
