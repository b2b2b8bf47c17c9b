// Generates random topologies for the seeded tests.
#pragma once

#include <tutti/tests/support/testing.h>
#include <tutti/topologies/topology.h>

namespace tutti::test {

/// Returns a topology that is small enough for exhaustive search. The topology may have one-way
/// links and unreachable ranks.
inline Topology random_topology(Random& random, int max_ranks, int max_switches) {
  TopologyDesc desc{.name = "random", .ranks = random.between(2, max_ranks)};
  for (int left = random.between(0, max_switches); left > 0; --left) desc.add_switch("switch");
  const int vertices = desc.ranks + static_cast<int>(desc.switches.size());
  const bool one_way = random.one_in(3);
  for (int left = random.between(vertices, 4 * vertices); left > 0; --left) {
    const int from = random.below(vertices);
    const Link link{.from = from,
                    .to = (from + random.between(1, vertices - 1)) % vertices,
                    .bandwidth = random.between(1, 40) / 4.0};
    desc.links.push_back(link);
    if (!one_way || random.one_in(2)) desc.links.push_back(link.reversed());
  }
  if (random.one_in(2)) {
    desc.nodes.resize(2);
    for (int rank = 0; rank < desc.ranks; ++rank) desc.nodes[rank % 2].push_back(rank);
    if (random.one_in(2)) desc.all_pairs = Link{.bandwidth = 3};
  }
  std::erase_if(desc.links, [&](const Link& link) {
    return desc.all_pairs && link.from < desc.ranks && link.to < desc.ranks &&
           link.from % 2 == link.to % 2;
  });
  return Topology(desc);
}

}  // namespace tutti::test
