#include <tutti/dsl/error.h>
#include <tutti/topologies/bounds.h>
#include <tutti/topologies/min_cut.h>
#include <tutti/topologies/reverse_links.h>
#include <tutti/topologies/sparsest_cut.h>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace tutti {
namespace {

/// Indexed by vertex: whether the vertex is inside the cut.
using CutSide = std::vector<bool>;

/// The link bandwidths scaled to integers, so that cuts compare exactly.
class IntegerCapacities {
 public:
  explicit IntegerCapacities(const Topology& topology)
      : topology_(topology), links_(topology.links()) {
    double total = 1;
    for (const Link& link : links_) total += link.bandwidth;
    // Use the finest unit at which any cut's capacity times the rank count still fits in 64 bits.
    exponent_ = 60 - std::ilogb(total * topology.ranks());
  }

  /// Returns the flow network with capacities times `factor`, and one extra vertex for a
  /// super-source.
  FlowNetwork network(std::int64_t factor) const {
    FlowNetwork result(topology_.vertices() + 1);
    for (const Link& link : links_) result.add(link.from, link.to, capacity(link) * factor);
    return result;
  }

  /// Returns the total capacity of the links that leave `side`.
  std::int64_t outgoing_capacity(const CutSide& side) const {
    std::int64_t sum = 0;
    for (const Link& link : links_) sum += side[link.from] && !side[link.to] ? capacity(link) : 0;
    return sum;
  }

  /// Returns the bound of a cut that the fraction `shares / parts` of the buffer must cross.
  Bound bound(const CutSide& side, std::int64_t shares, int parts) const {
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

void require_valid_root(const Topology& topology, int root) {
  if (root < 0 || root >= topology.ranks())
    throw UsageError(
        fmt::format("root {} is not one of the ranks 0 to {}", root, topology.ranks() - 1));
}

/// Returns the bound for sending every rank's input to each of the ranks in [first, end).
std::optional<Bound> gather_bound(const Topology& topology, int first, int end) {
  const int ranks = topology.ranks();
  if (ranks == 1) return std::nullopt;
  const IntegerCapacities capacities(topology);
  const int source = topology.vertices();

  // Minimizes x = out / shards over all cuts with Dinkelbach's (Newton's) method, where `out` is
  // the capacity that leaves the cut and `shards` is the number of ranks inside it. A super-source
  // feeds x to each of the N ranks. If the maximum flow to some destination is then below N * x,
  // the minimum cut has a lower ratio, and becomes the next candidate.
  CutSide side(topology.vertices(), true);
  side[first] = false;
  for (;;) {
    const std::int64_t out = capacities.outgoing_capacity(side);
    const std::int64_t shards = std::count(side.begin(), side.begin() + ranks, true);
    FlowNetwork network = capacities.network(shards);
    for (int rank = 0; rank < ranks; ++rank) network.add(source, rank, out);
    std::optional<CutSide> tighter = network.min_cut(source, {first, end}, ranks * out);
    if (!tighter) return capacities.bound(side, shards, ranks);
    side = *std::move(tighter);
  }
}

/// Converts a bound of the reversed topology into a bound of `topology`.
std::optional<Bound> reverse_bound(std::optional<Bound> bound, const Topology& topology) {
  if (!bound) return bound;
  for (Link& link : bound->cut) link = link.reversed();
  std::vector<int> others;
  for (int vertex = 0; vertex < topology.vertices(); ++vertex)
    if (!std::ranges::binary_search(bound->inside, vertex)) others.push_back(vertex);
  bound->inside = std::move(others);
  return bound;
}

std::optional<Bound> reduce_bound(const Topology& topology, int root) {
  return reverse_bound(broadcast_bound(reverse_links(topology), root), topology);
}

/// Returns the bound on a complete graph of equal links, without listing them. With k of the N
/// ranks inside a cut, k * (N - k) links leave it. So the tightest cut has the root alone on one
/// side. All of the buffer must cross it, or all but one of its N parts.
Bound complete_graph_bound(int ranks, const Link& link, CollectiveKind kind, int root) {
  const bool into_root = collects_at_root(kind) || kind == CollectiveKind::allgather;
  Bound bound;
  for (int rank = 0; rank < ranks; ++rank) {
    if ((rank == root) != into_root) bound.inside.push_back(rank);
    if (rank == root) continue;
    bound.cut.push_back(into_root ? link.between(rank, root) : link.between(root, rank));
    bound.cut_bandwidth += link.bandwidth;
  }
  const bool has_parts = standard_parts(kind, ranks) != Parts();
  bound.algbw = has_parts ? bound.cut_bandwidth * ranks / (ranks - 1) : bound.cut_bandwidth;
  return bound;
}

}  // namespace

std::optional<Bound> allgather_bound(const Topology& topology) {
  return gather_bound(topology, 0, topology.ranks());
}

std::optional<Bound> broadcast_bound(const Topology& topology, int root) {
  require_valid_root(topology, root);
  const IntegerCapacities capacities(topology);
  const std::optional<CutSide> side = capacities.network(1).min_cut(
      root, {0, topology.ranks()}, std::numeric_limits<std::int64_t>::max());
  return side ? std::optional(capacities.bound(*side, 1, 1)) : std::nullopt;
}

std::optional<Bound> alltoall_bound(const Topology& topology) {
  const int ranks = topology.ranks();
  if (ranks == 1) return std::nullopt;
  const CutSide side = find_sparsest_cut(topology);
  const std::int64_t inside = std::count(side.begin(), side.begin() + ranks, true);
  return IntegerCapacities(topology).bound(side, inside * (ranks - inside), ranks);
}

std::optional<Bound> find_bound(const Topology& topology, CollectiveKind kind, int root) {
  require_valid_root(topology, root);
  if (const TopologyDesc& desc = topology.desc(); desc.all_pairs && desc.nodes.size() == 1 &&
                                                  desc.links.empty() && desc.ranks > 1 &&
                                                  kind != CollectiveKind::custom)
    return complete_graph_bound(desc.ranks, *desc.all_pairs, kind, root);
  switch (kind) {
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
      return reverse_bound(allgather_bound(reverse_links(topology)), topology);
    case CollectiveKind::alltoall:
      return alltoall_bound(topology);
    case CollectiveKind::gather:
      return gather_bound(topology, root, root + 1);
    case CollectiveKind::scatter:
      return reverse_bound(gather_bound(reverse_links(topology), root, root + 1), topology);
    case CollectiveKind::custom:
      break;
  }
  return std::nullopt;
}

}  // namespace tutti
