#include <tutti/compiler/simulate/cost_model.h>
#include <tutti/compiler/synthesis/fabric.h>
#include <tutti/dsl/support/index.h>

#include <algorithm>
#include <deque>
#include <numeric>
#include <tuple>
#include <utility>

namespace tutti::synthesis {
namespace {

std::vector<Hop> pairs_in_turns(const Topology& topology) {
  std::vector<int> seats(topology.ranks());
  for (const std::vector<int>& node : topology.nodes())
    for (int seat = 0; seat < length(node); ++seat) seats[node[seat]] = seat;
  const auto ahead = [](int from, int to, int size) { return (to - from % size + size) % size; };

  std::vector<std::tuple<int, int, int, int>> turns;
  for (int from = 0; from < topology.ranks(); ++from)
    for (const int to : topology.peers(from)) {
      const int node = topology.node_of(to);
      turns.emplace_back(ahead(seats[from], seats[to], length(topology.nodes()[node])),
                         ahead(topology.node_of(from), node, length(topology.nodes())), from, to);
    }
  std::ranges::sort(turns);
  std::vector<Hop> hops;
  for (const auto& [seats_on, nodes_on, from, to] : turns) hops.push_back({from, to});
  return hops;
}

}  // namespace

Fabric::Fabric(const Topology& topology) : Fabric(topology.ranks(), topology.vertices()) {
  for (const auto& [from, to] : pairs_in_turns(topology)) {
    const Route route = find_route(topology, from, to).value_or(Route());
    add({from, to, {}, route.bandwidth, hop_latency(route, Protocol::ll), route.kind}, route.links);
  }
}

void Fabric::add(Pair pair, std::span<const Link> route) {
  pair.links.clear();
  for (const Link& link : route) {
    pair.links.push_back(link_numbers_.add(std::uint64_t{1} * link.from << 32 | link.to));
    if (pair.links.back() == length(links_)) links_.push_back(link);
  }
  numbers_[pair.from * ranks_ + pair.to] = length(pairs_);
  pairs_from_[pair.from].push_back(length(pairs_));
  pairs_.push_back(std::move(pair));
}

std::vector<Link> Fabric::route_of(const Pair& pair) const {
  std::vector<Link> route;
  for (const int link : pair.links) route.push_back(links_[link]);
  return route;
}

std::vector<int> Fabric::all_ranks() const {
  std::vector<int> ranks(ranks_);
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

Fabric Fabric::reversed() const {
  Fabric result(ranks_, vertices_);
  for (Pair pair : pairs_) {
    std::vector<Link> route = route_of(pair);
    std::ranges::reverse(route);
    for (Link& link : route) link = link.reversed();
    std::swap(pair.from, pair.to);
    result.add(std::move(pair), route);
  }
  return result;
}

Fabric Fabric::thinned(int peers) const {
  std::vector<int> widest_first(pairs_.size());
  std::iota(widest_first.begin(), widest_first.end(), 0);
  std::ranges::stable_sort(widest_first, {}, [&](int pair) { return -pairs_[pair].bandwidth; });
  std::vector<bool> kept(pairs_.size());
  std::vector<int> users(links_.size() + ranks_);  // by port, and then by rank
  for (const int number : widest_first) {
    const Pair& pair = pairs_[number];
    kept[number] = ++users[pair.is_direct() ? length(links_) + pair.from : pair.links[0]] <= peers;
  }
  for (const bool outward : {true, false}) keep_spanning_pairs(outward, kept);

  Fabric result(ranks_, vertices_);
  for (int number = 0; number < length(pairs_); ++number)
    if (kept[number]) result.add(pairs_[number], route_of(pairs_[number]));
  return result;
}

Fabric Fabric::unshared(std::span<const double> bandwidths) const {
  Fabric result(ranks_, ranks_);
  for (int number = 0; const Pair& pair : pairs_) {
    const Link link{.from = pair.from, .to = pair.to, .bandwidth = bandwidths[number++]};
    result.add(pair, {&link, 1});
  }
  return result;
}

/// Keeps more pairs, until a path leads from rank 0 to every rank, or from every rank to rank 0.
void Fabric::keep_spanning_pairs(bool outward, std::vector<bool>& kept) const {
  std::vector<bool> reached(ranks_);
  for (std::deque<std::pair<int, int>> open{{0, none}}; !open.empty();) {
    const auto [rank, way] = open.front();
    open.pop_front();
    if (reached[rank]) continue;
    reached[rank] = true;
    if (way != none) kept[way] = true;
    for (int other = 0; other < ranks_; ++other)
      if (const int next = outward ? pair(rank, other) : pair(other, rank); next != none)
        open.emplace(kept[next] ? open.begin() : open.end(), other, next);
  }
}

}  // namespace tutti::synthesis
