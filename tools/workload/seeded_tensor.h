// A reshard's seeded input and its reference, made element by element from the layouts. Each
// Partial copy of the whole tensor repeats one tile.
#pragma once

#include <tutti/dsl/collective.h>

#include <cstddef>
#include <functional>
#include <vector>

namespace tutti {

/// The tile that is the reduction of those copies, each named as the `rank` of a source.
using TileOf = std::function<std::vector<std::byte>(const Sources&)>;

std::vector<std::byte> seeded_local_input(const Collective& reshard, int rank, int element_bytes,
                                          const TileOf& tile_of);

std::vector<std::byte> seeded_local_output(const Collective& reshard, int rank, int element_bytes,
                                           const TileOf& tile_of);

}  // namespace tutti
