// Direct allgather: each rank sends its part to every other rank.
//
// 1 hop. A rank sends (n-1)/n times the output, to n-1 peers.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program allgather_direct(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  require_size_within_limits({.operations = n * (n - 1LL)});
  Program p(allgather({.ranks = n, .in_place = params.in_place()}));

  for (int from = 0; from < n; ++from)
    for (int to = 0; to < n; ++to)
      p.input().chunk(from, 0).send({.to = to, .buffer = p.output(), .index = from});
  return p;
}
TUTTI_PROGRAM(allgather_direct, "Allgather in one hop between all pairs",
              in_place_parameter(false));
