#include <tutti/dsl/error.h>
#include <tutti/dsl/support/index.h>
#include <tutti/programs/reshard/relay_router.h>

#include <fmt/core.h>

#include <algorithm>
#include <functional>

namespace tutti {

RelayRouter::RelayRouter(const Topology& topology, Direction direction)
    : topology_(topology),
      direction_(direction),
      neighbors_(topology.ranks()),
      loads_(topology.ranks()),
      vertices_(topology.ranks()) {}

std::vector<Hop> RelayRouter::route(std::span<const int> roots, std::vector<Hop> requested,
                                    std::int64_t elements) {
  if (!std::ranges::all_of(requested, [&](Hop hop) { return linked(hop.from, hop.to); }))
    requested = search(roots, requested);
  for (const Hop hop : requested) loads_[hop.from] += elements;
  return requested;
}

bool RelayRouter::linked(int parent, int child) const {
  const Hop link = direction_ == Direction::from_roots ? Hop{parent, child} : Hop{child, parent};
  return topology_.linked(link.from, link.to);
}

const std::vector<int>& RelayRouter::neighbors_of(int rank) {
  std::vector<int>& neighbors = neighbors_[rank];
  if (neighbors.empty())
    for (int other = 0; other < topology_.ranks(); ++other)
      if (other != rank && linked(rank, other)) neighbors.push_back(other);
  return neighbors;
}

RelayRouter::Vertex& RelayRouter::vertex(int rank) {
  if (vertices_[rank].epoch != epoch_) vertices_[rank] = {.epoch = epoch_};
  return vertices_[rank];
}

/// Keeps the requested hops that have links and start in the tree. Then it repeatedly connects the
/// nearest missing rank by Dijkstra's algorithm: the shortest-path heuristic for Steiner trees.
std::vector<Hop> RelayRouter::search(std::span<const int> roots,
                                     const std::vector<Hop>& requested) {
  ++epoch_;
  heap_.clear();
  std::vector<Hop> hops;
  const auto join = [&](Hop hop) {
    vertex(hop.to).in_tree = true;
    vertex(hop.to).depth = vertex(hop.from).depth + 1;
    hops.push_back(hop);
  };
  for (const int root : roots) vertex(root).in_tree = true;
  for (const Hop wanted : requested) {
    vertex(wanted.to).is_goal = true;
    if (vertex(wanted.from).in_tree && linked(wanted.from, wanted.to)) join(wanted);
  }
  for (const int root : roots) relax_neighbors(root);

  std::size_t relaxed = 0;
  for (const Hop wanted : requested)
    while (!vertex(wanted.to).in_tree) {
      for (; relaxed < hops.size(); ++relaxed) relax_neighbors(hops[relaxed].to);
      const int goal = next_goal();
      if (goal == none)
        throw ProgramError(fmt::format("{} has no path between ranks {} and {}", topology_.name(),
                                       wanted.from, wanted.to));
      std::vector<Hop> path;
      for (int rank = goal; !vertex(rank).in_tree; rank = vertex(rank).parent)
        path.push_back({vertex(rank).parent, rank});
      for (; !path.empty(); path.pop_back()) join(path.back());
    }
  return hops;
}

void RelayRouter::relax_neighbors(int rank) {
  const Vertex& parent = vertex(rank);
  const auto [crossings, relays, depth, load] =
      parent.in_tree ? Cost{0, 0, parent.depth, 0} : parent.cost;
  for (const int other : neighbors_of(rank)) {
    Vertex& child = vertex(other);
    const Cost cost{crossings + (topology_.node_of(rank) == topology_.node_of(other) ? 0 : 1),
                    relays + (child.is_goal ? 0 : 1), depth + 1, loads_[rank]};
    if (child.in_tree || cost >= child.cost) continue;
    child.cost = cost;
    child.parent = rank;
    heap_.emplace_back(cost, other);
    std::ranges::push_heap(heap_, std::greater());
  }
}

/// Continues the search, and returns the nearest goal outside the tree, or `none`.
int RelayRouter::next_goal() {
  while (!heap_.empty()) {
    std::ranges::pop_heap(heap_, std::greater());
    const auto [cost, rank] = heap_.back();
    heap_.pop_back();
    if (vertex(rank).in_tree || cost != vertex(rank).cost) continue;
    if (vertex(rank).is_goal) return rank;
    relax_neighbors(rank);
  }
  return none;
}

}  // namespace tutti
