// Each rank's part visits the same seat of every node, and from there goes round that node's ring.
//
// With m nodes of g ranks: (m-1) + (g-1) hops. A part enters each node once, and every rank's
// network card carries an equal share.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program allgather_hierarchical(const Topology& topology, const Params& params) {
  std::vector<std::vector<int>> rings;
  for (const std::vector<int>& node : topology.nodes()) rings.push_back(find_ring(topology, node));
  Program p(allgather({.ranks = topology.ranks(), .in_place = params.in_place()}));

  for (std::size_t home = 0; home < rings.size(); ++home)
    for (std::size_t seat = 0; seat < rings[home].size(); ++seat) {
      const int owner = rings[home][seat];
      Chunk arrival = p.input().chunk(owner, 0);
      for (std::size_t visit = 0; visit < rings.size(); ++visit) {
        const std::vector<int>& ring = rings[(home + visit) % rings.size()];
        arrival =
            arrival.send({.to = ring[seat % ring.size()], .buffer = p.output(), .index = owner});
        Chunk part = arrival;
        for (std::size_t hop = 1; hop < ring.size(); ++hop)
          part = part.send({.to = ring[(seat + hop) % ring.size()]});
      }
    }
  return p;
}
TUTTI_PROGRAM(allgather_hierarchical, "Allgather by rings across and within nodes",
              in_place_parameter(false));
