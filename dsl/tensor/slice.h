// Tensor slices in Python's notation, such as `tensor[1:-1:2, 3]`.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/tensor/sizes.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tutti {

/// A Python slice expression, resolved against the shape of a source tensor.
class TUTTI_API Slice {
 public:
  /// The indices selected from one source dimension: `count` of them, from `start` in steps of
  /// `step`. The step is 1 if `count` is less than 2.
  struct Pick {
    std::int64_t start = 0;
    std::int64_t count = 0;
    std::int64_t step = 1;
    /// The dimension of the result that this source dimension becomes. Unset if an integer index
    /// drops the dimension.
    std::optional<int> result_dim{};

    bool operator==(const Pick&) const = default;
  };

  /// Parses `text`, such as "...,:4", "1:-1:2,3" or "None,::-1", for a tensor of `shape`. Throws a
  /// UsageError if the text is invalid.
  explicit Slice(Sizes shape, std::string_view text = "...");

  const Sizes& source_shape() const { return source_shape_; }
  const Sizes& shape() const { return shape_; }              ///< The shape of the result.
  const std::vector<Pick>& picks() const { return picks_; }  ///< Indexed by source dimension.

  /// Returns whether the slice selects every index of source dimension `dim`, in ascending order.
  bool keeps(int dim) const {
    return picks_[dim].count == source_shape_[dim] && picks_[dim].step == 1;
  }
  bool keeps_all() const;

  bool operator==(const Slice&) const = default;

 private:
  Sizes source_shape_;
  Sizes shape_;
  std::vector<Pick> picks_;
};

/// Formats a slice with every dimension written out, such as "1:7:2,3".
TUTTI_API std::string to_string(const Slice& slice);

}  // namespace tutti
