// Hierarchical allgather. Each rank's part travels to the rank with the same local index in every
// node, and from there around that node's ring.
//
// With m nodes of g ranks: (m-1) + (g-1) hops. A part enters each node once, and every rank's
// network card carries an equal share.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program allgather_hierarchical(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  require_size_within_limits({.operations = n * (n - 1LL)});
  std::vector<std::vector<int>> rings;
  for (const std::vector<int>& node : topology.nodes()) rings.push_back(find_ring(topology, node));
  Program p(allgather({.ranks = n, .in_place = params.in_place()}));

  for (std::size_t source_node = 0; source_node < rings.size(); ++source_node)
    for (std::size_t local = 0; local < rings[source_node].size(); ++local) {
      const int owner = rings[source_node][local];
      Chunk arrival = p.input().chunk(owner, 0);
      for (std::size_t node_hop = 0; node_hop < rings.size(); ++node_hop) {
        const std::vector<int>& ring = rings[(source_node + node_hop) % rings.size()];
        arrival =
            arrival.send({.to = ring[local % ring.size()], .buffer = p.output(), .index = owner});
        Chunk part = arrival;
        for (std::size_t hop = 1; hop < ring.size(); ++hop)
          part = part.send({.to = ring[(local + hop) % ring.size()]});
      }
    }
  return p;
}
TUTTI_PROGRAM(allgather_hierarchical, "Allgather by rings across and within nodes",
              in_place_parameter(false));
