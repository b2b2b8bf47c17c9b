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

/// Calls `visit` with each link out of `vertex` that a message to the rank `to` may take.
template <class Visit>
void for_each_way(const Topology& topology, int vertex, int to, Visit visit) {
  if (const auto last = topology.link(vertex, to)) visit(*last);
  const std::span<const Link> links = topology.links_from(vertex);
  std::for_each(std::ranges::lower_bound(links, topology.ranks(), {}, &Link::to), links.end(),
                visit);
}

double widest_bottleneck(const Topology& topology, int from, int to) {
  std::vector<double> widths(topology.vertices());
  std::priority_queue<std::pair<double, int>> open;
  open.emplace(std::numeric_limits<double>::infinity(), from);
  while (!open.empty() && open.top().first > widths[to]) {
    const double width = open.top().first;
    const int vertex = open.top().second;
    open.pop();
    for_each_way(topology, vertex, to, [&](const Link& link) {
      if (const double through = std::min(width, link.bandwidth); through > widths[link.to])
        open.emplace(widths[link.to] = through, link.to);
    });
  }
  return widths[to];
}

template <class Linked>
std::vector<Hop> grow_tree(const Topology& topology, int root, Linked linked) {
  const int ranks = topology.ranks();
  std::vector<int> waiting;
  for (int distance = 1; distance < ranks; ++distance) waiting.push_back((root + distance) % ranks);

  std::vector<Hop> hops;
  for (std::vector<int> senders{root}; !waiting.empty();) {
    if (senders.empty())
      throw ProgramError(fmt::format("{} has no path between rank {} and the root, rank {}",
                                     topology.name(), waiting[0], root));
    const std::size_t round = hops.size();
    // One that finds nobody never will again.
    std::erase_if(senders, [&](int sender) {
      const auto next =
          std::ranges::find_if(waiting, [&](int rank) { return linked(sender, rank); });
      if (next == waiting.end()) return true;
      hops.push_back({.from = sender, .to = *next});
      waiting.erase(next);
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

  std::vector<Link> arrivals(topology.vertices(), {.from = none});
  for (std::queue<int> open({from}); arrivals[to].from == none; open.pop())
    for_each_way(topology, open.front(), to, [&](const Link& link) {
      if (link.bandwidth < route.bandwidth || arrivals[link.to].from != none) return;
      arrivals[link.to] = link;
      open.push(link.to);
    });

  std::optional<LinkKind> named;
  for (int vertex = to; vertex != from; vertex = arrivals[vertex].from) {
    route.links.push_back(arrivals[vertex]);
    route.latency += arrivals[vertex].latency;
    named = std::max(named, arrivals[vertex].kind);
  }
  std::ranges::reverse(route.links);
  route.kind = named.value_or(topology.node_of(from) == topology.node_of(to) ? LinkKind::nvlink
                                                                             : LinkKind::network);
  return route;
}

std::vector<int> shortest_path(const Topology& topology, int from, int to) {
  if (from == to) return {from};
  std::vector<int> came_from(topology.ranks(), none);
  came_from.at(from) = from;
  for (std::queue<int> open({from}); !open.empty(); open.pop()) {
    if (topology.linked(open.front(), to)) {
      std::vector<int> path{to, open.front()};
      while (path.back() != from) path.push_back(came_from[path.back()]);
      std::ranges::reverse(path);
      return path;
    }
    for (const int peer : topology.peers(open.front()))
      if (came_from[peer] == none) {
        came_from[peer] = open.front();
        open.push(peer);
      }
  }
  return {};
}

std::vector<Hop> tree_from(const Topology& topology, int root) {
  return grow_tree(topology, root,
                   [&](int parent, int child) { return topology.linked(parent, child); });
}

std::vector<Hop> tree_into(const Topology& topology, int root) {
  std::vector<Hop> hops = grow_tree(
      topology, root, [&](int parent, int child) { return topology.linked(child, parent); });
  std::ranges::reverse(hops);
  for (Hop& hop : hops) std::swap(hop.from, hop.to);
  return hops;
}

}  // namespace tutti
