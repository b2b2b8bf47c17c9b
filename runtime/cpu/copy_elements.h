// The CPU's loops that rearrange elements of 1, 2, 4, 8 or 16 bytes, and keep their bits.
#pragma once

#include <tutti/runtime/cpu/copy_rows.h>

namespace tutti::cpu {

/// Copies `count` elements of `size` bytes. The strides are in elements.
void copy_elements(std::byte* to, std::int64_t to_stride, const std::byte* from,
                   std::int64_t from_stride, std::int64_t count, int size);

/// Copies element `j` of row `i` of `from` to element `i` of row `j` of `to`. `from` has `height`
/// rows of `width` elements of `size` bytes. `to` should fit in the cache.
void transpose_elements(Rows to, Rows from, std::int64_t height, std::int64_t width, int size);

}  // namespace tutti::cpu
