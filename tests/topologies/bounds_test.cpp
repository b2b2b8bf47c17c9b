// Tests the cut bounds against a brute-force enumeration of all cuts.
#include <tutti/tests/topologies/random_topology.h>
#include <tutti/topologies/bounds.h>
#include <tutti/topologies/catalog.h>

#include <algorithm>
#include <bit>

namespace tutti::test {
namespace {

/// Returns the bandwidth of the links that leave `set`, which has one bit per vertex.
double outgoing_bandwidth(const std::vector<Link>& links, unsigned set) {
  double sum = 0;
  for (const Link& link : links)
    if ((set >> link.from & 1) == 1 && (set >> link.to & 1) == 0) sum += link.bandwidth;
  return sum;
}

TEST_CASE("the allgather and broadcast bounds and their cuts match the minimum over all cuts") {
  for (int seed = 0; seed < trials(400); ++seed) {
    INFO(seed);
    Random random(seed);
    const Topology topology = random_topology(random, 8, 3);
    const std::vector<Link> links = topology.links();
    const int ranks = topology.ranks();
    const int root = random.below(ranks);
    const auto cut_bound = [&](unsigned set, bool broadcast) {
      const int inside = std::popcount(set % (1U << ranks));
      if (inside == 0 || inside == ranks || (broadcast && (set >> root & 1) == 0)) return 1e9;
      return outgoing_bandwidth(links, set) * (broadcast ? 1 : ranks / static_cast<double>(inside));
    };
    for (const bool broadcast : {false, true}) {
      double minimum = 1e9;
      for (unsigned set = 0; set < 1U << topology.vertices(); ++set)
        minimum = std::min(minimum, cut_bound(set, broadcast));
      const Bound bound = (broadcast ? broadcast_bound(topology, root) : allgather_bound(topology))
                              .value_or(Bound());
      unsigned inside = 0;
      for (const int vertex : bound.inside) inside |= 1U << vertex;
      CHECK(bound.algbw == doctest::Approx(minimum).epsilon(1e-12));
      CHECK(cut_bound(inside, broadcast) == doctest::Approx(minimum).epsilon(1e-12));
    }
  }
}

/// Returns the data that must leave a set with `inside` of the ranks, in units of the larger
/// buffer.
double must_leave(CollectiveKind kind, double inside, double ranks, bool has_root_inside) {
  if (inside == 0 || inside == ranks) return 0;
  switch (kind) {
    case CollectiveKind::reduce:
      return has_root_inside ? 0 : 1;
    case CollectiveKind::reducescatter:
      return 1 - inside / ranks;
    case CollectiveKind::alltoall:
      return inside * (ranks - inside) / ranks;
    case CollectiveKind::gather:
      return has_root_inside ? 0 : inside / ranks;
    case CollectiveKind::scatter:
      return has_root_inside ? 1 - inside / ranks : 0;
    default:
      return 1;
  }
}

TEST_CASE("the bounds of the other collectives match the minimum over all cuts") {
  for (int seed = 0; seed < trials(200); ++seed)
    for (const CollectiveKind kind :
         {CollectiveKind::allreduce, CollectiveKind::reduce, CollectiveKind::reducescatter,
          CollectiveKind::alltoall, CollectiveKind::gather, CollectiveKind::scatter}) {
      INFO(seed, " ", name(kind));
      Random random(seed);
      const Topology topology = random_topology(random, 7, 2);
      const std::vector<Link> links = topology.links();
      const int ranks = topology.ranks();
      const int root = random.below(ranks);
      double minimum = 1e9;
      for (unsigned set = 0; set < 1U << topology.vertices(); ++set)
        if (const double share =
                must_leave(kind, std::popcount(set % (1U << ranks)), ranks, (set >> root & 1) == 1);
            share > 0)
          minimum = std::min(minimum, outgoing_bandwidth(links, set) / share);
      CHECK(find_bound(topology, kind, root).value_or(Bound()).algbw == doctest::Approx(minimum));
    }
}

TEST_CASE("the heuristic finds the alltoall bound of a large torus and of a cluster") {
  const auto bound = [](const Topology& topology) {
    return alltoall_bound(topology).value_or(Bound()).algbw;
  };
  CHECK(bound(find_topology("torus:6x10")) == doctest::Approx(60.0 * 12 * 25 / (30 * 30)));
  CHECK(bound(find_topology("ndv4", {.nodes = 4})) == doctest::Approx(32.0 * 8 * 25 / (8 * 24)));
}

TEST_CASE("a bound is accurate with the minimum and maximum link bandwidths in one topology") {
  TopologyDesc desc = find_topology("ring:64").desc();
  for (Link& link : desc.links) link.bandwidth = link.to == 9 ? 0.001 : 1e6;
  CHECK(allgather_bound(Topology(desc)).value_or(Bound()).algbw ==
        doctest::Approx(0.002 * 64 / 63));
}

TEST_CASE("the bounds of a complete graph need no list of its links") {
  const auto algbw = [](const Topology& topology, CollectiveKind kind) {
    return find_bound(topology, kind, topology.ranks() - 1).value_or(Bound()).algbw;
  };
  for (const int ranks : {1, 2, 7})
    for (int number = 0; number <= static_cast<int>(CollectiveKind::custom); ++number) {
      const auto kind = static_cast<CollectiveKind>(number);
      const Topology listed({.ranks = ranks, .links = full(ranks).links()});
      CHECK(algbw(full(ranks), kind) == doctest::Approx(algbw(listed, kind)));
    }
  // These links are too many to list.
  CHECK(algbw(full(2000), CollectiveKind::reduce) == doctest::Approx(1999 * 25));
}

TEST_CASE("a single rank has no bound, and an invalid root is rejected") {
  CHECK(!allgather_bound(full(1)));
  CHECK(!broadcast_bound(full(1)));
  CHECK(error_of<UsageError>([] { broadcast_bound(full(2), 2); }) ==
        "error: root 2 is not one of the ranks 0 to 1");
}

}  // namespace
}  // namespace tutti::test
