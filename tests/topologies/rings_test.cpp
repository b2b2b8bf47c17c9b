// Tests the search for rings and chains.
#include <tutti/tests/topologies/random_topology.h>
#include <tutti/topologies/catalog.h>
#include <tutti/topologies/rings.h>
#include <tutti/topologies/routes.h>

#include <algorithm>
#include <numeric>

namespace tutti::test {
namespace {

std::vector<int> all_ranks(const Topology& topology) {
  std::vector<int> ranks(topology.ranks());
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

/// Returns the lowest route bandwidth along `order` (a ring if `closed`), or 0 if one is missing.
double bottleneck_bandwidth(const Topology& topology, const std::vector<int>& order, bool closed) {
  double width = 1e9;
  for (std::size_t i = closed ? 0 : 1; i < order.size() && width > 0; ++i) {
    const int from = order[(i + order.size() - 1) % order.size()];
    width = std::min(width, find_route(topology, from, order[i]).value_or(Route()).bandwidth);
  }
  return width;
}

TEST_CASE("on small topologies, rings and chains have the highest possible bottleneck bandwidth") {
  for (int seed = 0; seed < trials(150); ++seed)
    for (const bool closed : {true, false}) {
      INFO(seed);
      Random random(seed);
      const Topology topology = random_topology(random, 7, 1);
      double best = 0;
      std::vector<int> order = all_ranks(topology);
      do {
        best = std::max(best, bottleneck_bandwidth(topology, order, closed));
      } while (std::next_permutation(order.begin() + 1, order.end()));

      const auto search = [&] { return closed ? find_ring(topology) : find_chain(topology, 0); };
      if (best == 0) {
        CHECK(error_of<ProgramError>(search) == Containing("error: found no "));
      } else {
        CHECK(std::ranges::is_permutation(search(), order));
        CHECK(bottleneck_bandwidth(topology, search(), closed) == best);
      }
    }
}

TEST_CASE("rings and chains are found on large sparse machines") {
  for (const auto& [name, nodes] : {std::pair{"torus:5x7", 1},
                                    {"torus:32x32", 1},
                                    {"ndv2", 2},
                                    {"ndv2", 3},
                                    {"ndv2", 64},
                                    {"star:4", 8},
                                    {"dgx2", 4}}) {
    const Topology topology = find_topology(name, {.nodes = nodes});
    INFO(topology.name());
    const std::vector<int> ring = find_ring(topology);
    CHECK(std::ranges::is_permutation(ring, all_ranks(topology)));
    CHECK(bottleneck_bandwidth(topology, ring, /*closed=*/true) > 0);
    const std::vector<int> chain = find_chain(topology, 13);
    CHECK(chain[0] == 13);
    CHECK(std::ranges::is_permutation(chain, all_ranks(topology)));
    CHECK(bottleneck_bandwidth(topology, chain, /*closed=*/false) > 0);
  }
}

TEST_CASE("a ring keeps the default order if no other order is faster") {
  const Topology cluster = find_topology("full:2", {.nodes = 3});
  CHECK(find_ring(cluster) == all_ranks(cluster));
  CHECK(find_ring(cluster, {5, 1, 3}) == std::vector{5, 1, 3});
  CHECK(find_chain(cluster, 3) == std::vector{3, 2, 4, 5, 0, 1});
  CHECK(find_ring(find_topology("ndv2")) == std::vector{0, 1, 3, 2, 6, 7, 5, 4});
  CHECK(find_ring(full(1)) == std::vector{0});
}

TEST_CASE("where there is no ring, the error names a missing link and its relay") {
  const int first = __LINE__;
  const std::string error = error_of<ProgramError>([] { find_ring(find_topology("line:4")); });
  CHECK(with_relative_lines(error, first) ==
        "+1: error: found no ring through ranks 0-3 of line:4: in the plain order, there is no "
        "link "
        "from rank 3 to rank 0\nhelp: relay it, by way of rank 2 and rank 1");
  CHECK(error_of<ProgramError>([] { find_ring(full(4), {1, 1}); }) == Containing("each once"));
}

}  // namespace
}  // namespace tutti::test
