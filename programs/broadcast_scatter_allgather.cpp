// Van de Geijn's broadcast. The root scatters one chunk to each rank, through relays where it has
// no link. Each chunk then travels around the ring, skipping the ranks that already have it.
//
// On a fully connected topology it takes n hops, the root sends less than twice the buffer, and
// each other rank sends less than the buffer.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program broadcast_scatter_allgather(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  require_size_within_limits({.operations = n * (n - 1LL)});
  const int root = params.root(n);
  const std::vector<int> ring = find_ring(topology);
  Program p(broadcast({.ranks = n, .chunks = n, .in_place = params.in_place(), .root = root}));
  p.input().chunk(root, 0, {.count = n}).send({.to = root, .buffer = p.output()});

  for (int start = 0; start < n; ++start) {
    const std::vector<int> path = shortest_path(topology, root, ring[start]);
    Chunk chunk = p.output().chunk(root, start);
    for (const int rank : path) chunk = chunk.send({.to = rank});

    for (int hop = 1; hop < n; ++hop) {
      const int next = ring[(start + hop) % n];
      chunk = std::ranges::count(path, next) > 0 ? p.output().chunk(next, start)
                                                 : chunk.send({.to = next});
    }
  }
  return p;
}
TUTTI_PROGRAM(broadcast_scatter_allgather, "Broadcast as a scatter and a ring allgather",
              in_place_parameter(true), root_parameter());
