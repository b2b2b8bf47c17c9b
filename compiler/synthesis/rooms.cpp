#include <tutti/compiler/synthesis/rooms.h>
#include <tutti/topologies/min_cut.h>

#include <utility>

namespace tutti::synthesis {

std::optional<std::vector<bool>> find_narrow_cut(const Fabric& fabric, const Demand& demand,
                                                 std::span<const std::int64_t> link_rooms,
                                                 std::span<const std::int64_t> pair_rooms) {
  const int source = fabric.vertices();
  FlowNetwork network(source + 1);
  const auto add = [&](const auto& ways, std::span<const std::int64_t> rooms) {
    for (int way = 0; way < length(rooms); ++way)
      if (rooms[way] > 0) network.add(ways[way].from, ways[way].to, rooms[way]);
  };
  add(fabric.links(), link_rooms);
  add(fabric.pairs(), pair_rooms);
  for (const int root : demand.roots) network.add(source, root, demand.each);
  return std::move(network).min_cut(source, {0, fabric.ranks()}, demand.trees());
}

}  // namespace tutti::synthesis
