// Tree reduce, which is a tree broadcast in reverse: each rank adds what its children send, and
// sends the sum to its parent. Partial sums are kept in scratch, so only the root's buffers change.
//
// log2(n) hops on a fully connected topology. A rank sends the buffer once.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program reduce_tree(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  const int root = params.root(n);
  Program p(reduce({.ranks = n, .in_place = params.in_place(), .root = root}));
  const auto sum_on = [&](int rank) { return rank == root ? p.output() : p.scratch("sum"); };

  for (int rank = 0; rank < n; ++rank)
    p.input().chunk(rank, 0).send({.to = rank, .buffer = sum_on(rank)});
  for (const Hop& hop : tree_into(topology, root))
    sum_on(hop.from).chunk(hop.from, 0).reduce({.into = hop.to, .buffer = sum_on(hop.to)});
  return p;
}
TUTTI_PROGRAM(reduce_tree, "Reduce up a binomial tree", in_place_parameter(false),
              root_parameter());
