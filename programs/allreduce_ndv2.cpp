// Allreduce for two sockets of four GPUs, where each GPU is linked to the others in its socket and
// to its counterpart in the other socket. Each chunk is reduced within both sockets, the
// counterparts add the two partial sums, and the total is distributed within each socket.
//
// 4 hops. A rank sends 1.75 times the buffer, and only a quarter of the buffer to the other socket.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program allreduce_ndv2(const Topology& topology, const Params& /*params*/) {
  require(topology.ranks() == 8, "allreduce_ndv2 needs 8 ranks");
  // Local rank k of each socket owns chunks 2k and 2k+1.
  constexpr int per_socket = 4;
  Program p(allreduce({.ranks = 8, .chunks = 8, .in_place = true}));
  const Buffer data = p.input();

  p.phase("reduce-scatter within each socket");
  for (int local = 0; local < per_socket; ++local)
    for (int rank = 0; rank < 8; ++rank)
      if (const int owner = rank / per_socket * per_socket + local; owner != rank)
        data.chunk(rank, 2 * local, {.count = 2}).reduce({.into = owner});

  p.phase("exchange between sockets");
  for (int rank = 0; rank < 8; ++rank) {
    const int counterpart = (rank + per_socket) % 8;
    const Chunk total =
        data.chunk(rank, 2 * (rank % per_socket) + rank / per_socket).reduce({.into = counterpart});
    total.send({.to = rank, .channel = 1});  // in another thread block than the reduction
  }

  p.phase("all-gather within each socket");
  for (int rank = 0; rank < 8; ++rank) {
    const Chunk pair = data.chunk(rank, 2 * (rank % per_socket), {.count = 2});
    for (int local = 0; local < per_socket; ++local)
      if (const int peer = rank / per_socket * per_socket + local; peer != rank)
        pair.send({.to = peer});
  }
  return p;
}
TUTTI_PROGRAM(allreduce_ndv2, "Allreduce for two sockets of four GPUs");
