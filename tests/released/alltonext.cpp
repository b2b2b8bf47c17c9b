// A collective of one's own, as between the stages of a pipeline: rank r gets the input of rank
// r-1. Rank 0 is asked for nothing.
//
// 1 hop. A rank sends the buffer once.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program alltonext(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  Collective shift("alltonext", {.ranks = n, .in_place = params.in_place()});
  for (int rank = 1; rank < n; ++rank) shift.expect(rank, 0, {{.rank = rank - 1, .index = 0}});
  Program p(shift);

  // From the end, so that in place each input has left before it is overwritten.
  for (int rank = n - 1; rank >= 1; --rank)
    p.input().chunk(rank - 1, 0).send({.to = rank, .buffer = p.output()});
  return p;
}
TUTTI_PROGRAM(alltonext, "A custom collective: rank r gets the input of rank r-1",
              in_place_parameter(false));
