// Broadcast through one leader for each node. The buffer goes down a tree of radix 4 among the
// leaders, and each leader sends it to the other ranks of its node.
//
// With m nodes: ceil(log4(m)) hops over the network, and 1 within nodes. The buffer enters each
// node once.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program broadcast_leaders(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  const int root = params.root(n);
  Program p(broadcast({.ranks = n, .in_place = params.in_place(), .root = root}));

  p.input().chunk(root, 0).send({.to = root, .buffer = p.output()});
  for (const std::vector<Hop>& round : leader_tree(topology, root, /*radix=*/4))
    for (const Hop& hop : round) p.output().chunk(hop.from, 0).send({.to = hop.to});
  return p;
}
TUTTI_PROGRAM(broadcast_leaders, "Broadcast through one rank of each node",
              in_place_parameter(true), root_parameter());
