#pragma once

#include <cstddef>
#include <memory>

namespace tutti {

/// The memory that a back end works in. It may outlive its communicator.
class Allocator {
 public:
  virtual ~Allocator() = default;

  virtual std::shared_ptr<std::byte> allocate(std::size_t bytes) = 0;

  /// Makes the caller's memory accessible to peers for as long as the result lives. Throws a
  /// UsageError for memory that cannot be.
  virtual std::shared_ptr<std::byte> register_memory(std::byte* data, std::size_t bytes) = 0;

  /// Between its memory and the host's, either way.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
};

class ShmSegment;

/// With a segment, that is where it allocates.
std::shared_ptr<Allocator> make_host_allocator(std::shared_ptr<ShmSegment> segment = nullptr);

}  // namespace tutti
