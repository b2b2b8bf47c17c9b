// How many trees a link or a pair of ranks can carry, and whether that is enough.
#pragma once

#include <tutti/compiler/synthesis/fabric.h>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace tutti::synthesis {

using Rooms = std::vector<std::int64_t>;

/// The trees that are wanted. Each must reach every rank.
struct Demand {
  std::vector<int> roots{};
  int each = 1;

  int trees() const { return length(roots) * each; }
};

/// By vertex: the inside of a cut that has room for fewer trees than start in it. If there is none
/// and no link has room, then by Edmonds' theorem the trees can be packed. Either list may be
/// empty.
std::optional<std::vector<bool>> find_narrow_cut(const Fabric& fabric, const Demand& demand,
                                                 std::span<const std::int64_t> link_rooms,
                                                 std::span<const std::int64_t> pair_rooms);

}  // namespace tutti::synthesis
