// Direct gather: each rank sends its part to the root.
//
// 1 hop. The root receives (n-1)/n times the output.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program gather_direct(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  const int root = params.root(n);
  Program p(gather({.ranks = n, .in_place = params.in_place(), .root = root}));

  for (int rank = 0; rank < n; ++rank)
    p.input().chunk(rank, 0).send({.to = root, .buffer = p.output(), .index = rank});
  return p;
}
TUTTI_PROGRAM(gather_direct, "Gather in one hop", in_place_parameter(false), root_parameter());
