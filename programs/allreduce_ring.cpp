// Ring allreduce. Each chunk travels around the ring twice: once to accumulate its sum, and once to
// distribute it. The chunks start on different ranks, so all of the ring's links stay busy.
//
// 2(n-1) hops. A rank sends 2(n-1)/n times the buffer, which is optimal.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program allreduce_ring(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  require_size_within_limits({.operations = 2LL * n * (n - 1)});
  const std::vector<int> ring = find_ring(topology);
  Program p(allreduce({.ranks = n, .chunks = n, .in_place = params.in_place()}));

  // The compiler eliminates this copy (see `forward_copies`), so it costs nothing.
  for (int rank = 0; rank < n; ++rank)
    p.input().chunk(rank, 0, {.count = n}).send({.to = rank, .buffer = p.output()});

  for (int start = 0; start < n; ++start) {
    Chunk chunk = p.output().chunk(ring[start], start);
    for (int hop = 1; hop < n; ++hop) chunk = chunk.reduce({.into = ring[(start + hop) % n]});
    for (int hop = n; hop < 2 * n - 1; ++hop) chunk = chunk.send({.to = ring[(start + hop) % n]});
  }
  return p;
}
TUTTI_PROGRAM(allreduce_ring, "Allreduce around a ring, for large buffers",
              in_place_parameter(true));
