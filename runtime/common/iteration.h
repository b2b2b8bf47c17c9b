// Computes which elements an operation processes in each iteration of a call. Both host code and
// kernels use this header.
//
// A part of n elements has C chunks of n / C elements each. The remaining n % C elements are at the
// end of the part, and element k of that remainder belongs to chunk k. Each iteration processes the
// same slice of every chunk, and one final iteration processes the remainder. For example, with 10
// elements and 4 chunks, chunk 0 is elements 0, 1 and 8, and chunk 3 is elements 6 and 7.
//
// An operation on a range of w chunks treats them as one chunk that is w times as long.
#pragma once

#include <algorithm>
#include <cstdint>

namespace tutti {

/// Slots and slices are multiples of this many bytes, so that they allow vector loads.
inline constexpr std::int64_t vector_bytes = 16;

constexpr std::int64_t ceil_div(std::int64_t value, std::int64_t unit) {
  return (value + unit - 1) / unit;
}

constexpr std::int64_t round_up(std::int64_t value, std::int64_t unit) {
  return ceil_div(value, unit) * unit;
}

/// Returns `dividend / divisor` for a non-negative dividend. Uses a shift if the divisor is a power
/// of two, as most are, because a hardware division takes as long as a small plan operation.
constexpr std::int64_t fast_div(std::int64_t dividend, int divisor) {
  return (divisor & (divisor - 1)) == 0 ? dividend >> __builtin_ctz(divisor) : dividend / divisor;
}

/// The slice of every chunk that one run of the plan processes.
struct Iteration {
  std::int64_t offset = 0;  ///< In elements, from the start of each chunk.
  std::int64_t elements = 0;
  bool is_remainder = false;
};

/// A range of a part's elements. In a reshard, elements are numbered in row-major order of the box.
struct ElementRange {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

/// The chunks that an operation processes over a whole call.
struct OpExtent {
  int first_chunk = 0;
  int chunks = 1;
  ElementRange in_box{};  ///< In a reshard, the box elements that these chunks cover.
};

/// How the parts of one call divide into chunks.
struct ChunkGeometry {
  std::int64_t part_elements = 0;
  std::int64_t chunk_elements = 0;  ///< In a reshard, the size of the largest chunk.
  int remainder = 0;                ///< The elements left for the remainder iteration.
  bool has_boxes = false;           ///< The call is a reshard.

  /// Returns the elements of each part that `op` processes in `iteration`. The range may be empty.
  constexpr ElementRange elements_of(const OpExtent& op, const Iteration& iteration) const {
    if (iteration.is_remainder)
      return {part_elements - remainder + op.first_chunk,
              std::clamp<std::int64_t>(remainder - op.first_chunk, 0, op.chunks)};
    const std::int64_t start = has_boxes ? op.in_box.first : op.first_chunk * chunk_elements;
    const std::int64_t end = has_boxes ? start + op.in_box.count : part_elements;
    const std::int64_t first = start + iteration.offset * op.chunks;
    return {first, std::clamp<std::int64_t>(end - first, 0, iteration.elements * op.chunks)};
  }
};

/// The iterations of one worker, which processes the elements [begin, end) of every chunk. A worker
/// is a CPU rank or a GPU thread block.
class Iterations {
 public:
  constexpr Iterations(std::int64_t begin, std::int64_t end, std::int64_t slice_elements,
                       bool has_remainder)
      : begin_(begin), end_(end), slice_elements_(slice_elements), has_remainder_(has_remainder) {}

  /// Iterates over every element of the chunks, for a rank that has only one worker.
  constexpr Iterations(const ChunkGeometry& geometry, std::int64_t slice_elements)
      : Iterations(0, geometry.chunk_elements, slice_elements, geometry.remainder > 0) {}

  /// Returns whether there is an iteration with this number. Numbers start at 0.
  constexpr bool contains(std::int64_t number) const {
    return is_slice(number) || (has_remainder_ && (number == 0 || is_slice(number - 1)));
  }

  constexpr Iteration operator[](std::int64_t number) const {
    if (!is_slice(number)) return {.elements = 1, .is_remainder = true};
    const std::int64_t offset = begin_ + number * slice_elements_;
    return {offset, std::min(slice_elements_, end_ - offset)};
  }

 private:
  constexpr bool is_slice(std::int64_t number) const {
    return begin_ + number * slice_elements_ < end_;
  }

  std::int64_t begin_;
  std::int64_t end_;
  std::int64_t slice_elements_;
  bool has_remainder_;
};

}  // namespace tutti
