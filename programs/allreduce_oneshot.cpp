// One-shot allreduce: each rank sends its whole buffer to every other, and reduces what it
// receives. All ranks reduce in rank order, so their results are bitwise identical.
//
// 1 hop. A rank sends n-1 times the buffer.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program allreduce_oneshot(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  require_size_within_limits({.operations = 2LL * n * (n - 1)});
  Program p(allreduce({.ranks = n, .in_place = params.in_place()}));
  const Buffer received = p.scratch("received");

  for (int from = 0; from < n; ++from)
    for (int to = 0; to < n; ++to)
      if (from != to || to >= 2)
        p.input().chunk(from, 0).send({.to = to, .buffer = received, .index = from});

  for (int rank = 0; rank < n; ++rank) {
    // The first two operands commute, so ranks 0 and 1 can each start from their own input.
    const int first = rank < 2 ? rank : 0;
    (rank < 2 ? p.input() : received).chunk(rank, 0).send({.to = rank, .buffer = p.output()});
    for (int from = 0; from < n; ++from)
      if (from != first)
        received.chunk(rank, from).reduce({.into = rank, .buffer = p.output(), .index = 0});
  }
  return p;
}
TUTTI_PROGRAM(allreduce_oneshot, "Allreduce in one hop, for tiny buffers",
              in_place_parameter(true));
