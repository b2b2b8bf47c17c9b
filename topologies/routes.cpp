#include <tutti/dsl/error.h>
#include <tutti/dsl/support/index.h>
#include <tutti/topologies/reverse_links.h>
#include <tutti/topologies/route_finder.h>
#include <tutti/topologies/routes.h>

#include <fmt/core.h>

#include <algorithm>
#include <queue>
#include <set>
#include <utility>

namespace tutti {
namespace {

/// Returns a lower bound on the cyclic distance from `rank` to the next rank that `sender` is
/// linked to. The bound is exact if the sender has only listed links to ranks.
int distance_to_next_peer(const Topology& topology, int sender, int rank) {
  const std::span<const Link> links = topology.links_from(sender);
  if (topology.desc().all_pairs || (!links.empty() && links.back().to >= topology.ranks()))
    return 1;
  if (links.empty()) return topology.ranks();
  const auto next = std::ranges::upper_bound(links, rank, {}, &Link::to);
  return (next != links.end() ? next->to : links.front().to + topology.ranks()) - rank;
}

}  // namespace

std::optional<Route> find_route(const Topology& topology, int from, int to) {
  return RouteFinder(topology).find(from, to);
}

std::vector<int> shortest_path(const Topology& topology, int from, int to) {
  if (from == to) return {from};
  std::vector<int> came_from(topology.ranks(), none);
  came_from.at(from) = from;
  for (std::queue<int> queue({from}); !queue.empty(); queue.pop()) {
    if (topology.linked(queue.front(), to)) {
      std::vector<int> path{to, queue.front()};
      while (path.back() != from) path.push_back(came_from[path.back()]);
      std::ranges::reverse(path);
      return path;
    }
    for (const int peer : topology.peers(queue.front()))
      if (came_from[peer] == none) {
        came_from[peer] = queue.front();
        queue.push(peer);
      }
  }
  return {};
}

std::vector<Hop> tree_from(const Topology& topology, int root) {
  const int ranks = topology.ranks();
  if (root < 0 || root >= ranks)
    throw ProgramError(fmt::format("root {} is not one of the ranks 0 to {}", root, ranks - 1));
  const auto rank_at = [&](int distance) { return (root + distance) % ranks; };
  std::set<int> unreached;  // as cyclic distances from the root
  for (int distance = 1; distance < ranks; ++distance) unreached.insert(unreached.end(), distance);

  std::vector<Hop> hops;
  for (std::vector<int> senders{root}; !unreached.empty();) {
    if (senders.empty())
      throw ProgramError(fmt::format("{} has no path between rank {} and the root, rank {}",
                                     topology.name(), rank_at(*unreached.begin()), root));
    const std::size_t round = hops.size();
    // A sender with no unreached peer now will not have one later, so drop it.
    std::erase_if(senders, [&](int sender) {
      auto next = unreached.begin();
      while (next != unreached.end() && !topology.linked(sender, rank_at(*next)))
        next =
            unreached.lower_bound(*next + distance_to_next_peer(topology, sender, rank_at(*next)));
      if (next == unreached.end()) return true;
      hops.push_back({.from = sender, .to = rank_at(*next)});
      unreached.erase(next);
      return false;
    });
    for (const Hop& hop : std::span(hops).subspan(round)) senders.push_back(hop.to);
  }
  return hops;
}

std::vector<Hop> tree_into(const Topology& topology, int root) {
  std::vector<Hop> hops = tree_from(reverse_links(topology), root);
  std::ranges::reverse(hops);
  for (Hop& hop : hops) std::swap(hop.from, hop.to);
  return hops;
}

std::vector<std::vector<Hop>> leader_tree(const Topology& topology, int root, int radix) {
  if (radix < 2) throw ProgramError(fmt::format("a tree's radix is at least 2, not {}", radix));
  const int nodes = length(topology.nodes());
  radix =
      std::min(radix, nodes + 1);  // The tree is the same, and `stride * radix` cannot overflow.
  std::vector<int> leaders{root};
  for (int distance = 1; distance < nodes; ++distance)
    leaders.push_back(topology.nodes()[(topology.node_of(root) + distance) % nodes][0]);

  std::vector<std::vector<Hop>> rounds(1);
  for (const int leader : leaders)
    for (const int rank : topology.nodes()[topology.node_of(leader)])
      if (rank != leader) rounds[0].push_back({.from = leader, .to = rank});

  for (int stride = 1; stride == 1 || stride < nodes; stride *= radix) {
    std::vector<Hop>& round = rounds.emplace_back();
    for (int child = stride; child < nodes; child += stride)
      if (const int offset = child % (stride * radix); offset != 0)
        round.push_back({.from = leaders[child - offset], .to = leaders[child]});
  }
  std::ranges::reverse(rounds);
  return rounds;
}

}  // namespace tutti
