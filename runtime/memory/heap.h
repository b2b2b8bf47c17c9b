// Aligned allocations of private host memory. Both functions throw an EnvironmentError when memory
// runs out.
#pragma once

#include <cstddef>
#include <memory>

namespace tutti {

/// Returns zeroed memory that is aligned to a cache line. Untouched pages use no physical memory.
std::shared_ptr<std::byte> allocate_zeros(std::size_t bytes);

/// Returns uninitialized memory that is aligned to a cache line. A buffer of 2 MiB or more uses
/// transparent huge pages if the system has them.
std::shared_ptr<std::byte> allocate_buffer(std::size_t bytes);

}  // namespace tutti
