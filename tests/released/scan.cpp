// A collective of one's own: rank r gets the reduction of the inputs of ranks 0 to r. The running
// sum is passed along the ranks.
//
// n-1 hops. A rank sends the buffer once.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program scan(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  Collective prefixes("scan", {.ranks = n, .in_place = params.in_place()});
  for (int rank = 0; rank < n; ++rank)
    prefixes.expect(rank, 0, {{.rank = 0, .index = 0, .ranks = rank + 1}});
  Program p(prefixes);

  for (int rank = 0; rank < n; ++rank)
    p.input().chunk(rank, 0).send({.to = rank, .buffer = p.output()});
  for (int rank = 1; rank < n; ++rank) p.output().chunk(rank - 1, 0).reduce({.into = rank});
  return p;
}
TUTTI_PROGRAM(scan, "A custom collective: rank r gets the reduction of ranks 0 to r",
              in_place_parameter(false));
