// Ring allgather: each rank's part travels around the ring once.
//
// n-1 hops. A rank sends (n-1)/n times the output, which is optimal.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program allgather_ring(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  require_size_within_limits({.operations = n * (n - 1LL)});
  const std::vector<int> ring = find_ring(topology);
  Program p(allgather({.ranks = n, .in_place = params.in_place()}));

  for (int start = 0; start < n; ++start) {
    const int owner = ring[start];
    Chunk part =
        p.input().chunk(owner, 0).send({.to = owner, .buffer = p.output(), .index = owner});
    for (int hop = 1; hop < n; ++hop) part = part.send({.to = ring[(start + hop) % n]});
  }
  return p;
}
TUTTI_PROGRAM(allgather_ring, "Allgather around a ring, for large buffers",
              in_place_parameter(false));
