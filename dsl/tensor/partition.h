// The inverse view of a Layout: for each range of a tensor dimension, the ranks that hold it.
//
// A rank's position in `Mesh::ranks()` is the sum, over the mesh dimensions, of its coordinate
// times the stride. A mesh offset is that sum over only some of the dimensions. In a 2x4 mesh,
// dimension 0 has the offsets 0 and 4, and dimension 1 has 0 to 3. Adding one offset of some
// dimensions to each offset of the others gives the positions of all ranks that share those
// coordinates.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/tensor/layout.h>

#include <cstdint>
#include <functional>
#include <vector>

namespace tutti {

/// Returns, in ascending order, every mesh offset over the mesh dimensions d for which `varies(d)`
/// is true.
std::vector<int> mesh_offsets(const Mesh& mesh, const std::function<bool(int)>& varies);

/// Consecutive indices of one tensor dimension that belong to the same shard.
struct ShardRange {
  Interval indices{};
  /// The mesh offset of the ranks that hold the range, over the mesh dimensions that shard this
  /// tensor dimension.
  int offset = 0;
  std::int64_t local = 0;       ///< Where the range starts in the local tensor.
  std::int64_t local_size = 0;  ///< The local tensor's size along this dimension.
};

/// Returns the ranges that tile dimension `dim`, in ascending order.
std::vector<ShardRange> partition(const Layout& layout, int dim);

/// For a layout that mixes P(avg) with P(sum), returns the product of the sizes of its P(sum) mesh
/// dimensions. Its value is that many times the average of all copies. Otherwise returns 1.
TUTTI_PRIVATE_API int summed_copies(const Layout& layout);

/// Returns whether some rank of the mesh has no elements.
bool has_empty_shard(const Layout& layout);

/// Returns how many rank numbers the tables of `draw` would print for `layout`.
TUTTI_PRIVATE_API double drawn_ranks(const Layout& layout);

}  // namespace tutti
