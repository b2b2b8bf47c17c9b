// Each of these throws an EnvironmentError where there is too little memory.
#pragma once

#include <cstddef>
#include <memory>

namespace tutti {

/// Aligned for a cache line. What is never touched costs nothing.
std::shared_ptr<std::byte> allocate_zeros(std::size_t bytes);

/// Aligned too, and on huge pages if it is large and the system has them.
std::shared_ptr<std::byte> allocate_buffer(std::size_t bytes);

}  // namespace tutti
