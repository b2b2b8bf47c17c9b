#include <tutti/dsl/error.h>
#include <tutti/dsl/support/index.h>
#include <tutti/topologies/routes.h>

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <queue>
#include <utility>

namespace tutti {
namespace {

/// Calls `visit` with each link out of `vertex` that a message to rank `to` may take: a link to
/// `to` itself, or to a switch.
template <class Visit>
void for_each_usable_link(const Topology& topology, int vertex, int to, Visit visit) {
  if (const auto last = topology.link(vertex, to)) visit(*last);
  const std::span<const Link> links = topology.links_from(vertex);
  std::for_each(std::ranges::lower_bound(links, topology.ranks(), {}, &Link::to), links.end(),
                visit);
}

/// Returns the highest bottleneck bandwidth of any route (the widest-path variant of Dijkstra's
/// algorithm).
double widest_bottleneck(const Topology& topology, int from, int to) {
  std::vector<double> widths(topology.vertices());
  std::priority_queue<std::pair<double, int>> queue;
  queue.emplace(std::numeric_limits<double>::infinity(), from);
  while (!queue.empty() && queue.top().first > widths[to]) {
    const double width = queue.top().first;
    const int vertex = queue.top().second;
    queue.pop();
    for_each_usable_link(topology, vertex, to, [&](const Link& link) {
      if (const double through = std::min(width, link.bandwidth); through > widths[link.to])
        queue.emplace(widths[link.to] = through, link.to);
    });
  }
  return widths[to];
}

template <class Linked>
std::vector<Hop> grow_broadcast_tree(const Topology& topology, int root, Linked linked) {
  const int ranks = topology.ranks();
  std::vector<int> unreached;
  for (int distance = 1; distance < ranks; ++distance)
    unreached.push_back((root + distance) % ranks);

  std::vector<Hop> hops;
  for (std::vector<int> senders{root}; !unreached.empty();) {
    if (senders.empty())
      throw ProgramError(fmt::format("{} has no path between rank {} and the root, rank {}",
                                     topology.name(), unreached[0], root));
    const std::size_t round = hops.size();
    // A sender with no unreached peer now will not have one later, so drop it.
    std::erase_if(senders, [&](int sender) {
      const auto next =
          std::ranges::find_if(unreached, [&](int rank) { return linked(sender, rank); });
      if (next == unreached.end()) return true;
      hops.push_back({.from = sender, .to = *next});
      unreached.erase(next);
      return false;
    });
    for (const Hop& hop : std::span(hops).subspan(round)) senders.push_back(hop.to);
  }
  return hops;
}

}  // namespace

std::optional<Route> find_route(const Topology& topology, int from, int to) {
  if (!topology.linked(from, to)) return std::nullopt;
  Route route{.bandwidth = widest_bottleneck(topology, from, to)};

  // Search breadth-first for the shortest route whose links all have at least that bandwidth.
  std::vector<Link> incoming(topology.vertices(), {.from = none});
  for (std::queue<int> queue({from}); incoming[to].from == none; queue.pop())
    for_each_usable_link(topology, queue.front(), to, [&](const Link& link) {
      if (link.bandwidth < route.bandwidth || incoming[link.to].from != none) return;
      incoming[link.to] = link;
      queue.push(link.to);
    });

  std::optional<LinkKind> slowest_kind;
  for (int vertex = to; vertex != from; vertex = incoming[vertex].from) {
    route.links.push_back(incoming[vertex]);
    route.latency += incoming[vertex].latency;
    slowest_kind = std::max(slowest_kind, incoming[vertex].kind);
  }
  std::ranges::reverse(route.links);
  route.kind = slowest_kind.value_or(
      topology.node_of(from) == topology.node_of(to) ? LinkKind::nvlink : LinkKind::network);
  return route;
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
  return grow_broadcast_tree(topology, root,
                             [&](int parent, int child) { return topology.linked(parent, child); });
}

std::vector<Hop> tree_into(const Topology& topology, int root) {
  std::vector<Hop> hops = grow_broadcast_tree(
      topology, root, [&](int parent, int child) { return topology.linked(child, parent); });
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
