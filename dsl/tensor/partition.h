// A layout seen from the tensor's side: who holds each stretch of it.
//
// A position in the mesh is a sum of coordinates times strides. So each group of mesh dimensions
// adds its own offset to it, and a set of ranks is an offset plus every offset of the other groups.
#pragma once

#include <tutti/dsl/tensor/layout.h>

#include <cstdint>
#include <functional>
#include <vector>

namespace tutti {

/// Every offset that the mesh dimensions which pass the test can add, ascending.
std::vector<int> mesh_offsets(const Mesh& mesh, const std::function<bool(int)>& varies);

/// Indices of one dimension that the same ranks hold, side by side.
struct Stretch {
  Interval indices{};
  int offset = 0;               ///< That the mesh dimensions which shard this dimension add.
  std::int64_t local = 0;       ///< Where it starts in those ranks' own tensors,
  std::int64_t local_size = 0;  ///< and their size along this dimension.
};

/// In order. They cover the dimension.
std::vector<Stretch> partition(const Layout& layout, int dim);

/// How many ranks a drawing names: those of each product of stretches.
double drawn_ranks(const Layout& layout);

}  // namespace tutti
