// Direct scatter: the root sends each rank its part.
//
// 1 hop. The root sends (n-1)/n times the input.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program scatter_direct(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  const int root = params.root(n);
  Program p(scatter({.ranks = n, .in_place = params.in_place(), .root = root}));

  for (int peer = 0; peer < n; ++peer)
    p.input().chunk(root, peer).send({.to = peer, .buffer = p.output(), .index = 0});
  return p;
}
TUTTI_PROGRAM(scatter_direct, "Scatter in one hop", in_place_parameter(false), root_parameter());
