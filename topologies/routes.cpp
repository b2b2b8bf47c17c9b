#include <tutti/dsl/error.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/support/text.h>
#include <tutti/topologies/routes.h>

#include <fmt/format.h>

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

/// By rank: whether a path leads there from rank 0, or from there to rank 0.
std::vector<bool> connected_to_first(const Topology& topology, bool outward) {
  std::vector<std::vector<int>> next(topology.vertices());
  const auto add = [&](int from, int to) {
    next[outward ? from : to].push_back(outward ? to : from);
  };
  for (const Link& link : topology.blueprint().links) add(link.from, link.to);
  if (topology.blueprint().mesh)
    for (const std::vector<int>& node : topology.nodes())
      for (std::size_t i = 0; i < node.size(); ++i) add(node[i], node[(i + 1) % node.size()]);

  std::vector<bool> reached(next.size());
  for (std::vector<int> open{0}; !open.empty();) {
    const int vertex = open.back();
    open.pop_back();
    if (!reached[vertex]) open.insert(open.end(), next[vertex].begin(), next[vertex].end());
    reached[vertex] = true;
  }
  reached.resize(topology.ranks());
  return reached;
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

std::string suggest_relay(const Topology& topology, int from, int to) {
  constexpr int most_named = 8;
  const std::vector<int> path = shortest_path(topology, from, to);
  if (path.empty()) return "no relay leads there either";
  const int relays = length(path) - 2;
  return fmt::format(
      "relay it, by way of rank {}{}",
      fmt::join(std::span(path).subspan(1, std::min(relays, most_named)), " and rank "),
      relays > most_named ? fmt::format(" and {} more", relays - most_named) : "");
}

std::string vertex_name(const Topology& topology, int vertex) {
  return vertex < topology.ranks() ? std::to_string(vertex)
                                   : topology.blueprint().switches[vertex - topology.ranks()];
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

std::string to_string(const Gap& gap) {
  return fmt::format("cut off {}: no path leads {} rank {}", format_ranks(gap.ranks),
                     gap.inward ? "there from" : "from there to", gap.other);
}

std::optional<Gap> find_gap(const Topology& topology) {
  for (const bool outward : {true, false}) {
    const std::vector<bool> connected = connected_to_first(topology, outward);
    std::vector<int> near;
    std::vector<int> far;
    for (int rank = 0; rank < topology.ranks(); ++rank)
      (connected[rank] ? near : far).push_back(rank);
    if (far.empty()) continue;
    return far.size() <= near.size() ? Gap{far, near[0], outward} : Gap{near, far[0], !outward};
  }
  return std::nullopt;
}

}  // namespace tutti
