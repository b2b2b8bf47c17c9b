// A user-defined collective, as between the stages of a pipeline: rank r receives the input of rank
// r-1. The output of rank 0 is unspecified.
//
// 1 hop. A rank sends the buffer once.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program alltonext(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  Collective shift("alltonext", {.ranks = n, .in_place = params.in_place()});
  for (int rank = 1; rank < n; ++rank) shift.expect(rank, 0, {{.rank = rank - 1, .index = 0}});
  Program p(shift);

  // Start at the last rank, so that in place each input is sent before it is overwritten.
  for (int rank = n - 1; rank >= 1; --rank)
    p.input().chunk(rank - 1, 0).send({.to = rank, .buffer = p.output()});
  return p;
}
TUTTI_PROGRAM(alltonext, "A custom collective: rank r gets the input of rank r-1",
              in_place_parameter(false));
