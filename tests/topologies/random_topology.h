#pragma once

#include <tutti/tests/support/testing.h>
#include <tutti/topologies/topology.h>

namespace tutti::test {

/// Small enough to be searched in full. It may have links that go one way, and ranks cut off.
inline Topology random_topology(Random& random, int max_ranks, int max_switches) {
  TopologyDesc plan{.name = "random", .ranks = random.between(2, max_ranks)};
  for (int left = random.between(0, max_switches); left > 0; --left) plan.add_switch("switch");
  const int vertices = plan.ranks + static_cast<int>(plan.switches.size());
  const bool one_way = random.one_in(3);
  for (int left = random.between(vertices, 4 * vertices); left > 0; --left) {
    const int from = random.below(vertices);
    const Link link{.from = from,
                    .to = (from + random.between(1, vertices - 1)) % vertices,
                    .bandwidth = random.between(1, 40) / 4.0};
    plan.links.push_back(link);
    if (!one_way || random.one_in(2)) plan.links.push_back(link.reversed());
  }
  if (random.one_in(2)) {
    plan.nodes.resize(2);
    for (int rank = 0; rank < plan.ranks; ++rank) plan.nodes[rank % 2].push_back(rank);
    if (random.one_in(2)) plan.all_pairs = Link{.bandwidth = 3};
  }
  std::erase_if(plan.links, [&](const Link& link) {
    return plan.all_pairs && link.from < plan.ranks && link.to < plan.ranks &&
           link.from % 2 == link.to % 2;
  });
  return Topology(plan);
}

}  // namespace tutti::test
