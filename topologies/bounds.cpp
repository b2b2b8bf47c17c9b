#include <tutti/dsl/error.h>
#include <tutti/topologies/bounds.h>
#include <tutti/topologies/min_cut.h>
#include <tutti/topologies/sparsest_cut.h>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace tutti {
namespace {

/// By vertex: whether it is inside a cut.
using Side = std::vector<bool>;

/// The links with whole-number capacities, so that cuts compare exactly.
class Capacities {
 public:
  explicit Capacities(const Topology& topology) : topology_(topology), links_(topology.links()) {
    double total = 1;
    for (const Link& link : links_) total += link.bandwidth;
    // As fine a unit as leaves room to multiply any cut by the ranks.
    exponent_ = 60 - std::ilogb(total * topology.ranks());
  }

  /// With one more vertex, for a source.
  FlowNetwork network(std::int64_t factor) const {
    FlowNetwork result(topology_.vertices() + 1);
    for (const Link& link : links_) result.add(link.from, link.to, capacity(link) * factor);
    return result;
  }

  std::int64_t leaving(const Side& side) const {
    std::int64_t sum = 0;
    for (const Link& link : links_) sum += side[link.from] && !side[link.to] ? capacity(link) : 0;
    return sum;
  }

  /// Where `shares` of the buffer's `parts` must cross the cut.
  Bound bound(const Side& side, std::int64_t shares, int parts) const {
    Bound result;
    for (int vertex = 0; vertex < topology_.vertices(); ++vertex)
      if (side[vertex]) result.inside.push_back(vertex);
    for (const Link& link : links_)
      if (side[link.from] && !side[link.to])
        result.cut_bandwidth += result.cut.emplace_back(link).bandwidth;
    result.algbw = result.cut_bandwidth * parts / static_cast<double>(shares);
    return result;
  }

 private:
  std::int64_t capacity(const Link& link) const {
    return std::llround(std::ldexp(link.bandwidth, exponent_));
  }

  const Topology& topology_;
  std::vector<Link> links_;
  int exponent_ = 0;
};

void require_root(const Topology& topology, int root) {
  if (root < 0 || root >= topology.ranks())
    throw UsageError(
        fmt::format("root {} is not one of the ranks 0 to {}", root, topology.ranks() - 1));
}

/// Where each rank's shard must reach the ranks from `first` to before `end`.
std::optional<Bound> gathering_bound(const Topology& topology, int first, int end) {
  const int ranks = topology.ranks();
  if (ranks == 1) return std::nullopt;
  const Capacities capacities(topology);
  const int source = topology.vertices();

  // Newton's method on x = out / shards. A source feeds x to each rank; if some rank then cannot
  // draw N x, the cut that stops it has a lower ratio.
  Side side(topology.vertices(), true);
  side[first] = false;
  for (;;) {
    const std::int64_t out = capacities.leaving(side);
    const std::int64_t shards = std::count(side.begin(), side.begin() + ranks, true);
    FlowNetwork network = capacities.network(shards);
    for (int rank = 0; rank < ranks; ++rank) network.add(source, rank, out);
    std::optional<Side> tighter = std::move(network).min_cut(source, {first, end}, ranks * out);
    if (!tighter) return capacities.bound(side, shards, ranks);
    side = *std::move(tighter);
  }
}

Topology reversed(const Topology& topology) {
  TopologyDesc plan = topology.desc();
  for (Link& link : plan.links) link = link.reversed();
  return Topology(std::move(plan));
}

/// A bound of the reversed topology, as one of the topology itself.
std::optional<Bound> turned_back(std::optional<Bound> bound, const Topology& topology) {
  if (!bound) return bound;
  for (Link& link : bound->cut) link = link.reversed();
  std::vector<int> others;
  for (int vertex = 0; vertex < topology.vertices(); ++vertex)
    if (!std::ranges::binary_search(bound->inside, vertex)) others.push_back(vertex);
  bound->inside = std::move(others);
  return bound;
}

std::optional<Bound> reduce_bound(const Topology& topology, int root) {
  return turned_back(broadcast_bound(reversed(topology), root), topology);
}

}  // namespace

std::optional<Bound> allgather_bound(const Topology& topology) {
  return gathering_bound(topology, 0, topology.ranks());
}

std::optional<Bound> broadcast_bound(const Topology& topology, int root) {
  require_root(topology, root);
  const Capacities capacities(topology);
  const std::optional<Side> side = capacities.network(1).min_cut(
      root, {0, topology.ranks()}, std::numeric_limits<std::int64_t>::max());
  return side ? std::optional(capacities.bound(*side, 1, 1)) : std::nullopt;
}

std::optional<Bound> alltoall_bound(const Topology& topology) {
  const int ranks = topology.ranks();
  if (ranks == 1) return std::nullopt;
  const Side side = find_sparsest_cut(topology);
  const std::int64_t inside = std::count(side.begin(), side.begin() + ranks, true);
  return Capacities(topology).bound(side, inside * (ranks - inside), ranks);
}

std::optional<Bound> find_bound(const Topology& topology, CollectiveKind pattern, int root) {
  require_root(topology, root);
  switch (pattern) {
    case CollectiveKind::allreduce:
      return std::ranges::min({broadcast_bound(topology), reduce_bound(topology, 0)}, {},
                              [](const auto& bound) { return bound ? bound->algbw : 0; });
    case CollectiveKind::broadcast:
      return broadcast_bound(topology, root);
    case CollectiveKind::reduce:
      return reduce_bound(topology, root);
    case CollectiveKind::allgather:
      return allgather_bound(topology);
    case CollectiveKind::reducescatter:
      return turned_back(allgather_bound(reversed(topology)), topology);
    case CollectiveKind::alltoall:
      return alltoall_bound(topology);
    case CollectiveKind::gather:
      return gathering_bound(topology, root, root + 1);
    case CollectiveKind::scatter:
      return turned_back(gathering_bound(reversed(topology), root, root + 1), topology);
    case CollectiveKind::custom:
      break;
  }
  return std::nullopt;
}

}  // namespace tutti
