// Seeded batches of StridedCopy, and their results, which are computed element by element.
#pragma once

#include <tutti/runtime/common/strided_copy.h>
#include <tutti/tests/support/testing.h>

#include <span>
#include <string>
#include <vector>

namespace tutti::test {

/// A batch that copies from one buffer to another. The target has guard bytes around the matrices
/// and between their elements.
class CopyBatch {
 public:
  /// Adds a copy with random types, shape, strides and alignment, of at most `max_elements`.
  void add_random(Random& random, int max_elements);

  /// Adds a copy with the types, shape and strides of `copy`. Each matrix starts at a multiple of
  /// 64 bytes if `is_aligned`, and otherwise at a random distance from one.
  void add(StridedCopy copy, Random& random, bool is_aligned, bool writes_zeros = false);

  /// Returns the copies, for buffers that hold `source()` and `initial_target()`.
  std::vector<StridedCopy> copies(std::byte* source, std::byte* target) const;

  std::span<const std::byte> source() const { return source_; }
  std::vector<std::byte> initial_target() const;

  /// Describes the first wrong byte of the target after the copies. Returns "" if there is none.
  std::string find_error(std::span<const std::byte> target) const;

 private:
  struct PlacedCopy {
    StridedCopy copy;
    std::int64_t from;  // An offset in the source, or negative for zeros.
    std::int64_t to;
  };

  std::vector<PlacedCopy> copies_;
  std::vector<std::byte> source_;
  std::vector<std::byte> expected_;
};

/// Returns a batch that has each of the 20 casts as a row, a stepped row and a transpose.
CopyBatch every_cast_batch(Random& random);

}  // namespace tutti::test
