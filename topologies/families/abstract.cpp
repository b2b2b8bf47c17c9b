// Shapes that stand for no one machine. Every link is like one NVLink.
#include <tutti/topologies/families/families.h>

#include <utility>

namespace tutti::families {

Server full(int ranks) { return with_own_cards({.ranks = ranks, .all_pairs = nvlink}); }

Server line(int ranks) {
  TopologyDesc plan{.ranks = ranks};
  for (int rank = 1; rank < ranks; ++rank) plan.add_duplex(nvlink.between(rank - 1, rank));
  return with_own_cards(std::move(plan));
}

Server star(int ranks) {
  TopologyDesc plan{.ranks = ranks};
  for (int rank = 1; rank < ranks; ++rank) plan.add_duplex(nvlink.between(0, rank));
  return with_own_cards(std::move(plan));
}

Server switched(int ranks) {
  TopologyDesc plan{.ranks = ranks};
  const int hub = plan.add_switch("switch0");
  for (int rank = 0; rank < ranks; ++rank) plan.add_duplex(nvlink.between(rank, hub));
  return with_own_cards(std::move(plan));
}

Server torus(int rows, int columns) {
  TopologyDesc plan{.ranks = rows * columns};
  // Of two ranks, each is the other's neighbour on both sides, and they get one link.
  const auto has_next = [](int position, int size) { return position + 1 < size || size > 2; };
  for (int row = 0; row < rows; ++row)
    for (int column = 0; column < columns; ++column) {
      const int rank = row * columns + column;
      if (has_next(column, columns))
        plan.add_duplex(nvlink.between(rank, row * columns + (column + 1) % columns));
      if (has_next(row, rows)) plan.add_duplex(nvlink.between(rank, (rank + columns) % plan.ranks));
    }
  return with_own_cards(std::move(plan));
}

}  // namespace tutti::families
