// The inverse view of a Layout: for each range of a tensor dimension, the ranks that hold it.
//
// A rank's position in the mesh is the sum of its coordinates times the mesh strides. Each group of
// mesh dimensions therefore adds an independent term, called a mesh offset. A set of ranks is
// described by one group's offset, combined with every offset of the other groups.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/tensor/layout.h>

#include <cstdint>
#include <functional>
#include <vector>

namespace tutti {

/// Returns, in ascending order, every mesh offset of the mesh dimensions that `varies` selects.
std::vector<int> mesh_offsets(const Mesh& mesh, const std::function<bool(int)>& varies);

/// Consecutive indices of one tensor dimension that belong to the same shard.
struct ShardRange {
  Interval indices{};
  int offset = 0;               ///< The shard's mesh offset.
  std::int64_t local = 0;       ///< Where the range starts in the local tensor.
  std::int64_t local_size = 0;  ///< The local tensor's size along this dimension.
};

/// Returns the ranges that tile dimension `dim`, in ascending order.
std::vector<ShardRange> partition(const Layout& layout, int dim);

/// Returns how many rank numbers the tables of `draw` would print for `layout`.
TUTTI_PRIVATE_API double drawn_ranks(const Layout& layout);

}  // namespace tutti
