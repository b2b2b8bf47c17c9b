// Abstract topologies that model no particular machine. Every link has the bandwidth and the
// latency of one NVLink.
#include <tutti/topologies/families/families.h>

#include <utility>

namespace tutti::families {

Server full(int ranks) { return with_nic_per_rank({.ranks = ranks, .all_pairs = nvlink}); }

Server line(int ranks) {
  TopologyDesc desc{.ranks = ranks};
  for (int rank = 1; rank < ranks; ++rank) desc.add_duplex(nvlink.between(rank - 1, rank));
  return with_nic_per_rank(std::move(desc));
}

Server star(int ranks) {
  TopologyDesc desc{.ranks = ranks};
  for (int rank = 1; rank < ranks; ++rank) desc.add_duplex(nvlink.between(0, rank));
  return with_nic_per_rank(std::move(desc));
}

Server switched(int ranks) {
  TopologyDesc desc{.ranks = ranks};
  const int hub = desc.add_switch("switch0");
  for (int rank = 0; rank < ranks; ++rank) desc.add_duplex(nvlink.between(rank, hub));
  return with_nic_per_rank(std::move(desc));
}

Server torus(int rows, int columns) {
  TopologyDesc desc{.ranks = rows * columns};
  // A dimension of size 2 gets no wraparound link, which would duplicate the link of its two ranks.
  const auto has_next = [](int position, int size) { return position + 1 < size || size > 2; };
  for (int row = 0; row < rows; ++row)
    for (int column = 0; column < columns; ++column) {
      const int rank = row * columns + column;
      if (has_next(column, columns))
        desc.add_duplex(nvlink.between(rank, row * columns + (column + 1) % columns));
      if (has_next(row, rows)) desc.add_duplex(nvlink.between(rank, (rank + columns) % desc.ranks));
    }
  return with_nic_per_rank(std::move(desc));
}

}  // namespace tutti::families
