// Ring reduce-scatter: each part travels around the ring once, accumulating its sum, and ends on
// its owner.
//
// n-1 hops. A rank sends (n-1)/n times the input, which is optimal.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program reducescatter_ring(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  require_size_within_limits({.operations = 2LL * n * (n - 1)});
  const std::vector<int> ring = find_ring(topology);
  Program p(reducescatter({.ranks = n, .in_place = params.in_place()}));
  const Buffer partial = p.scratch("partial");

  for (int end = 0; end < n; ++end) {
    const int owner = ring[end];
    // Accumulate in copies, so that the input is not overwritten. The compiler eliminates the
    // copies (see `forward_copies`), so they cost nothing.
    const auto copy_on = [&](int rank) {
      const Chunk part = p.input().chunk(rank, owner);
      return rank == owner ? part.send({.to = rank, .buffer = p.output(), .index = 0})
                           : part.send({.to = rank, .buffer = partial});
    };
    Chunk sum = copy_on(ring[(end + 1) % n]);
    for (int hop = 2; hop <= n; ++hop) {
      const Chunk next = copy_on(ring[(end + hop) % n]);
      sum = sum.reduce({.into = next.rank(), .buffer = next.buffer(), .index = next.index()});
    }
  }
  return p;
}
TUTTI_PROGRAM(reducescatter_ring, "Reduce-scatter around a ring, for large buffers",
              in_place_parameter(false));
