// Reduce through one leader for each node. A leader reduces the buffers of its node, and the sums
// go up a tree of radix 4 among the leaders. Partial sums are kept in scratch, so only the root's
// buffers change.
//
// With m nodes: 1 hop within nodes, and ceil(log4(m)) over the network. One sum leaves each node
// but the root's.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program reduce_leaders(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  const int root = params.root(n);
  std::vector<std::vector<Hop>> tree = leader_tree(topology, root, /*radix=*/4);
  std::ranges::reverse(tree);
  Program p(reduce({.ranks = n, .in_place = params.in_place(), .root = root}));
  const auto sum_on = [&](int rank) { return rank == root ? p.output() : p.scratch("sum"); };

  for (int rank = 0; rank < n; ++rank)
    p.input().chunk(rank, 0).send({.to = rank, .buffer = sum_on(rank)});
  for (const std::vector<Hop>& round : tree)
    for (const Hop& hop : round)
      sum_on(hop.to).chunk(hop.to, 0).reduce({.into = hop.from, .buffer = sum_on(hop.from)});
  return p;
}
TUTTI_PROGRAM(reduce_leaders, "Reduce through one rank of each node", in_place_parameter(false),
              root_parameter());
