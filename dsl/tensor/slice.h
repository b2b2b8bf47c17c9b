#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/tensor/sizes.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tutti {

/// What Python's `tensor[...]` takes from a tensor of one shape.
class TUTTI_API Slice {
 public:
  /// The indices that it takes from one dimension. With fewer than two, the step is 1.
  struct Pick {
    std::int64_t start = 0;
    std::int64_t count = 0;
    std::int64_t step = 1;
    std::optional<int> result_dim{};  ///< Unset where a plain index drops the dimension.

    bool operator==(const Pick&) const = default;
  };

  /// "...,:4", "1:-1:2,3", "None,::-1". Throws a UsageError that names the fault.
  explicit Slice(Sizes shape, std::string_view text = "...");

  const Sizes& source_shape() const { return source_shape_; }
  const Sizes& shape() const { return shape_; }
  const std::vector<Pick>& picks() const { return picks_; }  ///< By dimension of the source.

  /// Whether it takes every index, in order.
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

/// With every dimension written out: "1:7:2,3".
TUTTI_API std::string to_string(const Slice& slice);

}  // namespace tutti
