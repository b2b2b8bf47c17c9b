#include <tutti/runtime/cpu/copy_elements.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace tutti::cpu {
namespace {

/// Calls `visit` with `size` as a compile-time constant.
template <class Visit>
void with_element_size(int size, Visit visit) {
  if (size == 1) return visit(std::integral_constant<int, 1>());
  if (size == 2) return visit(std::integral_constant<int, 2>());
  if (size == 4) return visit(std::integral_constant<int, 4>());
  if (size == 8) return visit(std::integral_constant<int, 8>());
  visit(std::integral_constant<int, 16>());
}

/// The compiler vectorizes this loop if the strides are small constants.
template <int size>
[[gnu::always_inline]] inline void copy_each(std::byte* __restrict to, std::int64_t to_stride,
                                             const std::byte* __restrict from,
                                             std::int64_t from_stride, std::int64_t count) {
#pragma GCC unroll 4
  for (std::int64_t i = 0; i < count; ++i)
    std::memcpy(to + i * to_stride * size, from + i * from_stride * size, size);
}

/// Every supported processor has vectors of 16 bytes.
constexpr int register_bytes = 16;
using ByteRegister [[gnu::vector_size(register_bytes)]] = std::uint8_t;

/// Interleaves the elements of the lower halves of `a` and `b`, or if `half` is 1, of the upper.
template <int size, int half, int... byte>
ByteRegister interleave(ByteRegister a, ByteRegister b, std::integer_sequence<int, byte...>) {
  return __builtin_shufflevector(a, b,
                                 (byte / size % 2 * register_bytes + half * register_bytes / 2 +
                                  byte / (2 * size) * size + byte % size)...);
}

/// Transposes a square whose rows are one register each.
template <int size>
[[gnu::always_inline]] inline void transpose_square(std::byte* to, std::int64_t to_pitch,
                                                    const std::byte* from,
                                                    std::int64_t from_pitch) {
  constexpr int side = register_bytes / size;
  constexpr auto bytes = std::make_integer_sequence<int, register_bytes>();
  std::array<ByteRegister, side> rows;
#pragma GCC unroll 16
  for (int row = 0; row < side; ++row)
    std::memcpy(&rows[row], from + row * from_pitch, register_bytes);
  // Each round rotates the bits of an element's index by one place. After log2(side) rounds, the
  // bits of the row and those of the column have changed places.
  if constexpr (side > 1) {
#pragma GCC unroll 4
    for (int rotated = 1; rotated < side; rotated *= 2) {
      const std::array<ByteRegister, side> old = rows;
#pragma GCC unroll 8
      for (int row = 0; row < side / 2; ++row) {
        rows[2 * row] = interleave<size, 0>(old[row], old[row + side / 2], bytes);
        rows[2 * row + 1] = interleave<size, 1>(old[row], old[row + side / 2], bytes);
      }
    }
  }
#pragma GCC unroll 16
  for (int row = 0; row < side; ++row) std::memcpy(to + row * to_pitch, &rows[row], register_bytes);
}

template <int size>
void transpose_in_squares(Rows to, Rows from, std::int64_t rows, std::int64_t columns) {
  constexpr int side = register_bytes / size;
  // The rows are too short for the processor's own prefetcher.
  constexpr std::int64_t rows_ahead = 16;
  const std::int64_t square_rows = rows - rows % side;
  const std::int64_t square_columns = columns - columns % side;
  for (std::int64_t row = 0; row < square_rows; row += side) {
    for (std::int64_t next = row + rows_ahead; next < std::min(row + rows_ahead + side, rows);
         ++next)
      prefetch_bytes(from[next], columns * size);
    for (std::int64_t column = 0; column < square_columns; column += side)
      transpose_square<size>(to[column] + row * size, to.pitch, from[row] + column * size,
                             from.pitch);
  }
  for (std::int64_t row = square_rows; row < rows; ++row)
    copy_each<size>(to[0] + row * size, to.pitch / size, from[row], 1, square_columns);
  for (std::int64_t column = square_columns; column < columns; ++column)
    copy_each<size>(to[column], 1, from[0] + column * size, from.pitch / size, rows);
}

}  // namespace

void copy_elements(std::byte* to, std::int64_t to_stride, const std::byte* from,
                   std::int64_t from_stride, std::int64_t count, int size) {
  with_element_size(size, [=]<int known>(std::integral_constant<int, known>) {
    if (to_stride == 1 && from_stride == 2)
      copy_each<known>(to, 1, from, 2, count);
    else
      copy_each<known>(to, to_stride, from, from_stride, count);
  });
}

void transpose_elements(Rows to, Rows from, std::int64_t height, std::int64_t width, int size) {
  with_element_size(size, [&]<int known>(std::integral_constant<int, known>) {
    transpose_in_squares<known>(to, from, height, width);
  });
}

}  // namespace tutti::cpu
