#pragma once

#include <tutti/compiler/synthesis/rooms.h>

namespace tutti::synthesis {

/// Enough room for a forest, on pairs of ranks alone.
struct Apportionment {
  Demand demand{};
  Rooms rooms{};    ///< By pair.
  double load = 0;  ///< No link has room for more trees than this times its GB/s.

  /// What each root sends, in GB/s.
  double rate() const { return demand.each / load; }
};

/// Of the `choices` of trees for each root, which ascend, takes the first that gives the best rate.
Apportionment apportion(const Fabric& fabric, const std::vector<int>& roots,
                        std::span<const int> choices);

}  // namespace tutti::synthesis
