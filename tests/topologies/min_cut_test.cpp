// Tests minimum cuts on graphs that are too large to enumerate, and the work that they take.
#include <tutti/tests/support/testing.h>
#include <tutti/topologies/bounds.h>
#include <tutti/topologies/catalog.h>
#include <tutti/topologies/min_cut.h>

namespace tutti::test {
namespace {

/// Returns the work to prove that no cut is tighter for an allgather than the one around a rank of
/// the lowest degree, with links of equal capacity.
std::int64_t allgather_cut_work(const std::string& name, int degree) {
  const Topology topology = find_topology(name);
  const int ranks = topology.ranks();
  const int source = topology.vertices();
  FlowNetwork network(source + 1);
  for (const Link& link : topology.links()) network.add(link.from, link.to, ranks - 1);
  for (int rank = 0; rank < ranks; ++rank) network.add(source, rank, degree);
  CHECK(!network.min_cut(source, {0, ranks}, std::int64_t{ranks} * degree));
  return network.arcs_examined();
}

TEST_CASE("the work of a minimum cut grows with n log n, not with the square of the ranks") {
  for (const auto& [family, degree] :
       {std::pair<std::string, int>{"ring", 2}, {"line", 1}, {"star", 1}, {"switch", 1}}) {
    INFO(family);
    CHECK(allgather_cut_work(family + ":5000", degree) <=
          20 * allgather_cut_work(family + ":500", degree));
  }
}

TEST_CASE("a narrow cut is found wherever it is in a large ring") {
  constexpr int ranks = 1100;
  for (const int first : {1, 63, 64, 700, 1024, 1090}) {
    INFO(first);
    TopologyDesc desc = find_topology("ring:1100").desc();
    const auto is_cut_off = [&](int rank) { return rank >= first && rank < first + 5; };
    for (Link& link : desc.links)
      if (!is_cut_off(link.from) && is_cut_off(link.to)) link.bandwidth = 1;
    const Topology ring(desc);
    CHECK(broadcast_bound(ring).value_or(Bound()).algbw == doctest::Approx(2));
    CHECK(allgather_bound(ring).value_or(Bound()).algbw ==
          doctest::Approx(2.0 * ranks / (ranks - 5)));
  }
}

}  // namespace
}  // namespace tutti::test
