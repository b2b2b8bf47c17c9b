#include <tutti/dsl/error.h>
#include <tutti/dsl/support/index.h>
#include <tutti/programs/reshard/router.h>

#include <fmt/core.h>

#include <algorithm>
#include <functional>

namespace tutti {

Router::Router(const Topology& topology, Flow flow)
    : topology_(topology),
      flow_(flow),
      children_(topology.ranks()),
      loads_(topology.ranks()),
      vertices_(topology.ranks()) {}

std::vector<Hop> Router::route(std::span<const int> roots, std::vector<Hop> requested,
                               std::int64_t elements) {
  if (!std::ranges::all_of(requested, [&](Hop hop) { return linked(hop.from, hop.to); }))
    requested = search(roots, requested);
  for (const Hop hop : requested) loads_[hop.from] += elements;
  return requested;
}

bool Router::linked(int parent, int child) const {
  const Hop link = flow_ == Flow::from_roots ? Hop{parent, child} : Hop{child, parent};
  return topology_.linked(link.from, link.to);
}

const std::vector<int>& Router::children_of(int rank) {
  std::vector<int>& children = children_[rank];
  if (children.empty())
    for (int other = 0; other < topology_.ranks(); ++other)
      if (other != rank && linked(rank, other)) children.push_back(other);
  return children;
}

Router::Vertex& Router::vertex(int rank) {
  if (vertices_[rank].search != search_) vertices_[rank] = {.search = search_};
  return vertices_[rank];
}

/// Keeps the wishes that can be met, and then joins the cheapest goal to the tree, again and again.
std::vector<Hop> Router::search(std::span<const int> roots, const std::vector<Hop>& requested) {
  ++search_;
  open_.clear();
  std::vector<Hop> hops;
  const auto join = [&](Hop hop) {
    vertex(hop.to).in_tree = true;
    vertex(hop.to).depth = vertex(hop.from).depth + 1;
    hops.push_back(hop);
  };
  for (const int root : roots) vertex(root).in_tree = true;
  for (const Hop wish : requested) {
    vertex(wish.to).is_goal = true;
    if (vertex(wish.from).in_tree && linked(wish.from, wish.to)) join(wish);
  }
  for (const int root : roots) offer_children(root);

  std::size_t offered = 0;
  for (const Hop wish : requested)
    while (!vertex(wish.to).in_tree) {
      for (; offered < hops.size(); ++offered) offer_children(hops[offered].to);
      const int goal = next_goal();
      if (goal == none)
        throw ProgramError(fmt::format("{} has no path between ranks {} and {}", topology_.name(),
                                       wish.from, wish.to));
      std::vector<Hop> path;
      for (int rank = goal; !vertex(rank).in_tree; rank = vertex(rank).parent)
        path.push_back({vertex(rank).parent, rank});
      for (; !path.empty(); path.pop_back()) join(path.back());
    }
  return hops;
}

void Router::offer_children(int rank) {
  const Vertex& parent = vertex(rank);
  const auto [crossings, relays, depth, load] =
      parent.in_tree ? Cost{0, 0, parent.depth, 0} : parent.cost;
  for (const int other : children_of(rank)) {
    Vertex& child = vertex(other);
    const Cost cost{crossings + (topology_.node_of(rank) == topology_.node_of(other) ? 0 : 1),
                    relays + (child.is_goal ? 0 : 1), depth + 1, loads_[rank]};
    if (child.in_tree || cost >= child.cost) continue;
    child.cost = cost;
    child.parent = rank;
    open_.emplace_back(cost, other);
    std::ranges::push_heap(open_, std::greater());
  }
}

int Router::next_goal() {
  while (!open_.empty()) {
    std::ranges::pop_heap(open_, std::greater());
    const auto [cost, rank] = open_.back();
    open_.pop_back();
    if (vertex(rank).in_tree || cost != vertex(rank).cost) continue;
    if (vertex(rank).is_goal) return rank;
    offer_children(rank);
  }
  return none;
}

}  // namespace tutti
