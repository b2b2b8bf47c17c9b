// Rabenseifner's algorithm: a reduce-scatter by recursive halving, and then an allgather by
// recursive doubling. It runs on m ranks, where m is the largest power of two up to n. Each extra
// rank first reduces its buffer into one of the m ranks, and receives the result from it at the
// end.
//
// 2 log2(m) hops, and 2 more unless n = m. A rank sends 2(m-1)/m times the buffer, plus the whole
// buffer once if it serves an extra rank.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program allreduce_halving_doubling(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  const int m = static_cast<int>(std::bit_floor<unsigned>(n));
  Program p(allreduce({.ranks = n, .chunks = m, .in_place = params.in_place()}));
  const Buffer data = p.output();

  for (int rank = 0; rank < n; ++rank)
    p.input().chunk(rank, 0, {.count = m}).send({.to = rank, .buffer = data});
  for (int extra = m; extra < n; ++extra)
    data.chunk(extra, 0, {.count = m}).reduce({.into = extra - m});

  p.phase("halving");
  for (int size = m / 2; size >= 1; size /= 2)
    for (int rank = 0; rank < m; ++rank) {
      const int partner = rank ^ size;
      data.chunk(rank, partner / size * size, {.count = size}).reduce({.into = partner});
    }

  p.phase("doubling");
  for (int size = 1; size < m; size *= 2)
    for (int rank = 0; rank < m; ++rank)
      data.chunk(rank, rank / size * size, {.count = size}).send({.to = rank ^ size});

  for (int extra = m; extra < n; ++extra)
    data.chunk(extra - m, 0, {.count = m}).send({.to = extra});
  return p;
}
TUTTI_PROGRAM(allreduce_halving_doubling, "Allreduce by recursive halving and doubling",
              in_place_parameter(true));
