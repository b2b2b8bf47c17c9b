// Maps the element numbers of a shard or of a tensor slice to those of the whole tensor. The
// reshard verifier uses the mapping to compare boxes that belong to different ranks.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/tensor/box.h>
#include <tutti/dsl/tensor/layout.h>
#include <tutti/dsl/tensor/slice.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

namespace tutti {

/// A tensor that consists of a subset of the indices of each dimension of a larger, outer tensor.
/// The elements of both tensors are numbered in row-major order.
class TUTTI_PRIVATE_API SubtensorView {
 public:
  /// Views the local tensor of `rank` within the global tensor.
  SubtensorView(const Layout& layout, int rank);
  /// Views the result of a slice within the tensor that is sliced.
  explicit SubtensorView(const Slice& slice);

  /// Returns the number in the outer tensor of an element of the view.
  std::int64_t operator[](std::int64_t element) const;

  /// Maps a box, which must lie within the view, to the outer tensor. Returns nullopt unless each
  /// axis of the box changes each outer index by a constant step, which makes the result a box too.
  std::optional<Box> map_box(const Box& box) const;

 private:
  struct Dimension {
    std::int64_t size;
    std::int64_t outer_size;
    // The difference between the outer indices of two adjacent indices. A strided shard consists of
    // several separate ranges of outer indices, and this holds only within one of them.
    std::int64_t step;
    std::function<std::int64_t(std::int64_t)> outer_index;
    std::int64_t inner = 1;  // The element count of the inner dimensions merged into this one.

    std::int64_t operator[](std::int64_t index) const {
      return outer_index(index / inner) * inner + index % inner;
    }
  };

  void add(Dimension dimension);

  std::vector<Dimension> dimensions_;  // The innermost dimension comes first.
};

/// Returns the rank's row-major index over the mesh dimensions whose placement is `PlacementType`.
/// For Shard, that identifies the rank's shard. For Partial, it identifies the rank's Partial copy.
template <class PlacementType>
int linear_coordinate(const Layout& layout, int rank) {
  int number = 0;
  for (int mesh_dim = 0; mesh_dim < length(layout.placements()); ++mesh_dim)
    if (std::holds_alternative<PlacementType>(layout.placements()[mesh_dim]))
      number = number * layout.mesh().shape()[mesh_dim] + layout.mesh().coordinate(rank, mesh_dim);
  return number;
}

}  // namespace tutti
