// Direct broadcast: the root sends its buffer straight to every other rank.
//
// 1 hop. The root sends the buffer n-1 times.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program broadcast_direct(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  const int root = params.root(n);
  Program p(broadcast({.ranks = n, .in_place = params.in_place(), .root = root}));

  for (int to = 0; to < n; ++to) p.input().chunk(root, 0).send({.to = to, .buffer = p.output()});
  return p;
}
TUTTI_PROGRAM(broadcast_direct, "Broadcast in one hop from the root", in_place_parameter(true),
              root_parameter());
