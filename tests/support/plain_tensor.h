// Layouts and slices worked out element by element, and seeded cases of them.
#pragma once

#include <tutti/dsl/tensor/reshard.h>
#include <tutti/tests/support/testing.h>

#include <cstdint>
#include <string>
#include <vector>

namespace tutti::test {

/// Elements of a whole tensor, by their numbers in its row-major order.
using Numbers = std::vector<std::int64_t>;

/// Those of a rank's local tensor. None outside the mesh.
Numbers plain_local(const Layout& layout, int rank);

/// The ranks that differ from `rank` only along Partial dimensions, with itself, in the mesh's
/// order.
std::vector<int> partial_copies(const Layout& layout, int rank);

Layout random_layout(Random& random, const Sizes& shape, const Mesh& mesh, Op op);

struct RandomReshard {
  Reshard reshard;
  Numbers taken;  ///< From the source, for each element of the result.
};

/// With up to 4 dimensions, on some of `ranks` ranks.
RandomReshard random_reshard(Random& random, int ranks);

}  // namespace tutti::test
