// Tree broadcast. In each round, every rank that has the data sends it to one neighbor that does
// not. On a fully connected topology, the result is a binomial tree.
//
// A binomial tree takes ceil(log2(n)) rounds, and the root sends the buffer once in each.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program broadcast_tree(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  const int root = params.root(n);
  Program p(broadcast({.ranks = n, .in_place = params.in_place(), .root = root}));

  p.input().chunk(root, 0).send({.to = root, .buffer = p.output()});
  for (const Hop& hop : tree_from(topology, root))
    p.output().chunk(hop.from, 0).send({.to = hop.to});
  return p;
}
TUTTI_PROGRAM(broadcast_tree, "Broadcast down a binomial tree, for small buffers",
              in_place_parameter(true), root_parameter());
