// Maps an element's flat index to the ranks that hold the element under one layout, and to its
// offset in their local tensors.
//
// The flat index is the element's position in the row-major order of the reshard's result. The
// source and the target use the same flat indices, so the rest of the planner need not know about
// tensor slices or reshapes.
//
// A flat index is read as a mixed-radix number, with a digit for each dimension. A digit's values
// are divided into runs, which are ranges that lie in one shard. For example, a 4x6 tensor under
// S(1) on two ranks has a row digit (unit 6, radix 4) with one run, and a column digit (unit 1,
// radix 6) with the runs [0, 3) and [3, 6).
#pragma once

#include <tutti/dsl/tensor/box.h>
#include <tutti/dsl/tensor/layout.h>
#include <tutti/dsl/tensor/slice.h>

#include <cstdint>
#include <vector>

namespace tutti {

class IndexMap {
 public:
  /// Consecutive values of one digit that the same ranks hold. They are evenly spaced in those
  /// ranks' local tensors.
  struct Run {
    Interval values{};
    int shard = 0;                ///< The mesh offset of those ranks (see partition.h).
    std::int64_t local = 0;       ///< The local index of the first value, along this digit.
    std::int64_t local_size = 0;  ///< The local tensor's size along this digit.
  };

  /// One digit of a flat index. It stands for one dimension, or for several adjacent ones if the
  /// inner ones are neither sharded nor sliced.
  struct Digit {
    std::int64_t unit = 1;    ///< The digit's weight in the flat index.
    std::int64_t radix = 1;   ///< The number of values.
    std::int64_t step = 1;    ///< The change of the local index from one value to the next.
    std::vector<Run> runs{};  ///< Ascending. They cover all values.

    /// Returns the distance in flat indices after which the digit's values repeat.
    std::int64_t period() const { return unit * radix; }
    std::int64_t value_at(std::int64_t flat_index) const { return flat_index / unit % radix; }
    const Run& run_at(std::int64_t flat_index) const;
  };

  /// The tensor slice must not be empty.
  IndexMap(const Layout& layout, const Slice& slice);

  /// Returns the digits, the most significant first.
  const std::vector<Digit>& digits() const { return digits_; }

  /// Converts a box of flat indices to a box in the local tensor of the ranks that hold it. The box
  /// must lie within one overlap (see overlap.h).
  Box to_local(const Box& flat_indices) const;

 private:
  std::int64_t local_offset(std::int64_t flat_index) const;

  std::vector<Digit> digits_;
};

}  // namespace tutti
