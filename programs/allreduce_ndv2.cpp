// Allreduce for two sockets of four GPUs, where each GPU is linked to the others of its socket and
// to its twin in the other. Each chunk is summed within both sockets, the twins add up the two
// halves, and the total is spread within each socket.
//
// 4 hops. A rank sends 1.75 times the buffer, and only a quarter of the buffer to the other socket.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program allreduce_ndv2(const Topology& topology, const Params& /*params*/) {
  require(topology.ranks() == 8, "allreduce_ndv2 needs 8 ranks");
  constexpr int seats = 4;  // GPUs a socket; seat k owns chunks 2k and 2k+1
  Program p(allreduce({.ranks = 8, .chunks = 8, .in_place = true}));
  const Buffer data = p.input();

  p.phase("reduce-scatter within each socket");
  for (int seat = 0; seat < seats; ++seat)
    for (int rank = 0; rank < 8; ++rank)
      if (const int owner = rank / seats * seats + seat; owner != rank)
        data.chunk(rank, 2 * seat, {.count = 2}).reduce({.into = owner});

  p.phase("exchange between sockets");
  for (int rank = 0; rank < 8; ++rank) {
    const int twin = (rank + seats) % 8;
    const Chunk total = data.chunk(rank, 2 * (rank % seats) + rank / seats).reduce({.into = twin});
    total.send({.to = rank, .channel = 1});  // off the thread block that reduces
  }

  p.phase("all-gather within each socket");
  for (int rank = 0; rank < 8; ++rank) {
    const Chunk pair = data.chunk(rank, 2 * (rank % seats), {.count = 2});
    for (int seat = 0; seat < seats; ++seat)
      if (const int peer = rank / seats * seats + seat; peer != rank) pair.send({.to = peer});
  }
  return p;
}
TUTTI_PROGRAM(allreduce_ndv2, "Allreduce for two sockets of four GPUs");
