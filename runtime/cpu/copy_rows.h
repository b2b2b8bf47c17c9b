// The CPU's loops that copy rows of bytes, with regular or non-temporal stores.
#pragma once

#include <tutti/runtime/cpu/instruction_set.h>

#include <cstddef>
#include <cstdint>

namespace tutti::cpu {

inline constexpr std::int64_t cache_line_bytes = 64;

/// Non-temporal stores pay off only for whole cache lines, and a shorter row has few of those.
inline constexpr std::int64_t min_non_temporal_bytes = 4 * cache_line_bytes;

/// Returns the distance to the next start of a cache line, which is 0 if `address` is one.
inline std::int64_t bytes_to_cache_line(const std::byte* address) {
  return -reinterpret_cast<std::intptr_t>(address) & (cache_line_bytes - 1);
}

/// Starts to load the cache lines that hold these bytes. `bytes` must be positive.
inline void prefetch_bytes(const std::byte* first, std::int64_t bytes) {
  // Without this, GCC finds that the function has no effect, and deletes the calls.
  asm volatile("");
  __builtin_prefetch(first);
  for (std::int64_t offset = bytes_to_cache_line(first + 1) + 1; offset < bytes;
       offset += cache_line_bytes)
    __builtin_prefetch(first + offset);
}

/// A 2D operand: rows whose starts are `pitch` bytes apart.
struct Rows {
  std::byte* first;
  std::int64_t pitch;
  bool is_non_temporal;  ///< If true, large copies to these rows bypass the caches.

  std::byte* operator[](std::int64_t row) const { return first + row * pitch; }
};

/// Copies `rows` rows of `width` bytes. If `to` is non-temporal, call `fence_non_temporal`
/// afterward.
void copy_rows(Rows to, Rows from, std::int64_t width, std::int64_t rows, InstructionSet set);

/// Like memcpy, but writes the whole cache lines with non-temporal stores.
void copy_non_temporal(std::byte* to, const std::byte* from, std::int64_t bytes,
                       InstructionSet set);

/// A release store does not order non-temporal stores, so they need their own fence.
void fence_non_temporal();

}  // namespace tutti::cpu
