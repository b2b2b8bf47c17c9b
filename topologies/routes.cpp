#include <tutti/topologies/routes.h>

#include <fmt/core.h>

#include <optional>

namespace tutti {

std::vector<int> shortest_path(const Topology& topology, int from, int to) {
  // Searching from the far end leaves each rank with its next hop.
  std::vector<std::optional<int>> next(topology.ranks());
  next[to] = to;
  std::vector<int> reached{to};
  for (std::size_t i = 0; i < reached.size() && !next[from]; ++i)
    for (int rank = 0; rank < topology.ranks(); ++rank)
      if (!next[rank] && topology.linked(rank, reached[i])) {
        next[rank] = reached[i];
        reached.push_back(rank);
      }

  std::vector<int> path;
  for (std::optional<int> rank = from; rank && next[*rank]; rank = next[*rank]) {
    path.push_back(*rank);
    if (rank == to) break;
  }
  return path;
}

std::vector<int> find_ring(const Topology& topology, Here where) {
  constexpr int most_tries = 10'000'000;
  const int ranks = topology.ranks();
  std::vector<int> ring{0};
  std::vector<bool> in_ring(ranks);
  in_ring[0] = true;

  // Depth first. Candidates go by their distance from the last rank, so 0, 1, 2... is tried first.
  int distance = 1;
  for (int tries = 0; tries < most_tries; ++tries) {
    if (std::ssize(ring) == ranks && (ranks == 1 || topology.linked(ring.back(), 0))) return ring;
    if (distance < ranks) {
      const int candidate = (ring.back() + distance++) % ranks;
      if (in_ring[candidate] || !topology.linked(ring.back(), candidate)) continue;
      ring.push_back(candidate);
      in_ring[candidate] = true;
      distance = 1;
    } else if (ring.size() > 1) {
      const int dead_end = ring.back();
      ring.pop_back();
      in_ring[dead_end] = false;
      distance = (dead_end - ring.back() + ranks) % ranks + 1;
    } else {
      break;
    }
  }
  throw ProgramError(
      Diagnostic{.place = place_of(where),
                 .message = fmt::format("found no ring through all ranks of {}", topology.name())});
}

}  // namespace tutti
