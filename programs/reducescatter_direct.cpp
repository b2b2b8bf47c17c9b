// Direct reduce-scatter: each rank reduces every part into that part's owner.
//
// 1 hop. A rank sends (n-1)/n times the input, to n-1 peers.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program reducescatter_direct(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  require_size_within_limits({.operations = n * (n - 1LL)});
  Program p(reducescatter({.ranks = n, .in_place = params.in_place()}));

  for (int owner = 0; owner < n; ++owner) {
    p.input().chunk(owner, owner).send({.to = owner, .buffer = p.output(), .index = 0});
    for (int distance = 1; distance < n; ++distance)
      p.input()
          .chunk((owner + distance) % n, owner)
          .reduce({.into = owner, .buffer = p.output(), .index = 0});
  }
  return p;
}
TUTTI_PROGRAM(reducescatter_direct, "Reduce-scatter in one hop between all pairs",
              in_place_parameter(false));
