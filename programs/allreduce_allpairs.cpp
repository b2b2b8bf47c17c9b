// All-pairs (two-shot) allreduce. Each rank owns one chunk. The other ranks reduce their copies of
// that chunk into the owner, which sends the sum back to each of them.
//
// 2 hops. A rank sends 2(n-1)/n times the buffer, to n-1 peers.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program allreduce_allpairs(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  require_size_within_limits({.operations = 2LL * n * (n - 1)});
  Program p(allreduce({.ranks = n, .chunks = n, .in_place = params.in_place()}));

  p.phase("reduce-scatter");
  for (int owner = 0; owner < n; ++owner) {
    p.input().chunk(owner, owner).send({.to = owner, .buffer = p.output()});
    for (int distance = 1; distance < n; ++distance)
      p.input().chunk((owner + distance) % n, owner).reduce({.into = owner, .buffer = p.output()});
  }

  p.phase("all-gather");
  for (int owner = 0; owner < n; ++owner)
    for (int distance = 1; distance < n; ++distance)
      p.output().chunk(owner, owner).send({.to = (owner + distance) % n});
  return p;
}
TUTTI_PROGRAM(allreduce_allpairs, "Allreduce in two hops between all pairs, for medium sizes",
              in_place_parameter(true));
