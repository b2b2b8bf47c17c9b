// Computes a reshard's seeded input and expected output, element by element from the layouts. A
// tensor with Partial placements is the reduction of several tensors, called its terms, and any
// other tensor has one term. Each term is filled by repeating a short run of seeded data, its tile.
#pragma once

#include <tutti/dsl/collective.h>

#include <cstddef>
#include <functional>
#include <vector>

namespace tutti {

/// Returns the tile that is the reduction of the given Partial terms. The `rank` of each source
/// holds the index of a term.
using TileOf = std::function<std::vector<std::byte>(const Sources&)>;

std::vector<std::byte> seeded_local_input(const Collective& reshard, int rank, int element_bytes,
                                          const TileOf& tile_of);

std::vector<std::byte> seeded_local_output(const Collective& reshard, int rank, int element_bytes,
                                           const TileOf& tile_of);

}  // namespace tutti
