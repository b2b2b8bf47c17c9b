// One end of a reshard, as a function of an element's place: its number in the row-major order of
// the result. Slices and reshapes end here, since both sides count places alike.
#pragma once

#include <tutti/dsl/tensor/box.h>
#include <tutti/dsl/tensor/layout.h>
#include <tutti/dsl/tensor/slice.h>

#include <cstdint>
#include <vector>

namespace tutti {

class Side {
 public:
  /// Values of one digit that the same ranks hold, evenly spaced in their own tensors.
  struct Run {
    Interval values{};
    int shard = 0;  ///< What it adds to the position of those ranks in the mesh.
    std::int64_t local = 0;
    std::int64_t local_size = 0;
  };

  /// A place is a number with one digit for each dimension, or for several that lie as one.
  struct Digit {
    std::int64_t unit = 1;
    std::int64_t radix = 1;
    std::int64_t step = 1;  ///< In the local tensor, from one value to the next.
    std::vector<Run> runs{};

    std::int64_t period() const { return unit * radix; }
    std::int64_t value_at(std::int64_t place) const { return place / unit % radix; }
    const Run& run_at(std::int64_t place) const;
  };

  /// The slice must not be empty.
  Side(const Layout& layout, const Slice& slice);

  /// The most significant first.
  const std::vector<Digit>& digits() const { return digits_; }

  /// Where a part of one cell lies in the tensors of the ranks that hold it.
  Box localize(const Box& places) const;

 private:
  std::int64_t local_offset(std::int64_t place) const;

  std::vector<Digit> digits_;
};

}  // namespace tutti
