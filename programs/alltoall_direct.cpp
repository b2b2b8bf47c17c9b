// Direct alltoall: each rank sends every part straight to its destination.
//
// 1 hop. A rank sends (n-1)/n times the buffer, to n-1 peers.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program alltoall_direct(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  require_size_within_limits({.operations = n * (n - 1LL)});
  Program p(alltoall({.ranks = n, .in_place = params.in_place()}));

  // In place, incoming parts would overwrite parts that are still unsent, so send from a copy.
  const Buffer source = params.in_place() ? p.scratch("input_copy") : p.input();
  for (int rank = 0; rank < n; ++rank)
    p.input().chunk(rank, 0, {.count = n}).send({.to = rank, .buffer = source});

  for (int from = 0; from < n; ++from)
    for (int to = 0; to < n; ++to)
      source.chunk(from, to).send({.to = to, .buffer = p.output(), .index = from});
  return p;
}
TUTTI_PROGRAM(alltoall_direct, "Alltoall in one hop between all pairs", in_place_parameter(false));
