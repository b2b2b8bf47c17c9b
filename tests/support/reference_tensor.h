// A reference implementation of layouts and tensor slices that works element by element, and seeded
// generators of random layouts and reshards.
#pragma once

#include <tutti/dsl/tensor/reshard.h>
#include <tutti/tests/support/testing.h>

#include <cstdint>
#include <string>
#include <vector>

namespace tutti::test {

/// A list of elements of a global tensor, each given by its row-major index.
using Numbers = std::vector<std::int64_t>;

/// Returns the global index of each element of the rank's local tensor. The list is empty for a
/// rank outside the mesh.
Numbers reference_local_indices(const Layout& layout, int rank);

/// Returns, in mesh order, the ranks whose local tensors are reduced with that of `rank` to give
/// the tensor's value. They are `rank` itself and the ranks whose coordinates differ from its own
/// only along Partial mesh dimensions.
std::vector<int> partial_group(const Layout& layout, int rank);

/// Returns a mesh of up to 3 dimensions, with some of the ranks below `ranks`.
Mesh random_mesh(Random& random, int ranks);

/// Returns a layout with random placements. Its Partial placements use `op`.
Layout random_layout(Random& random, const Sizes& shape, const Mesh& mesh, Op op);

struct RandomReshard {
  Reshard reshard;
  Numbers source_indices;  ///< For each element of the result, its index in the source tensor.
};

/// Returns a reshard of a tensor with up to 4 dimensions, on meshes drawn from `ranks` ranks.
RandomReshard random_reshard(Random& random, int ranks);

}  // namespace tutti::test
