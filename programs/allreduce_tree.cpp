// Each half of the buffer is summed up a binary tree, and the total is passed back down. Half of a
// tree's ranks are leaves, which send little; the second tree is shifted by one rank, so that the
// inner ranks of each are leaves of the other.
//
// 2 log2(n) hops. A rank sends at most twice the buffer.
#include <tutti/programs/prelude.h>

using namespace tutti;

/// Seats 1 to n in order, where a seat's height is its lowest set bit. The odd ones are the leaves.
static int parent_of(int seat, int n) {
  do {
    const int height = seat & -seat;
    seat = (seat - height) | (2 * height);
  } while (seat > n);
  return seat;
}

static Program allreduce_tree(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  const int top = static_cast<int>(std::bit_floor<unsigned>(n));
  Program p(allreduce({.ranks = n, .chunks = 2, .in_place = params.in_place()}));

  for (const int tree : {0, 1}) {
    const auto rank_at = [&](int seat) { return (seat - 1 + tree) % n; };
    const auto half = [&](int seat) { return p.output().chunk(rank_at(seat), tree); };
    for (int rank = 0; rank < n; ++rank)
      p.input().chunk(rank, tree).send({.to = rank, .buffer = p.output()});

    for (int height = 1; height < top; height *= 2)
      for (int seat = height; seat <= n; seat += 2 * height)
        half(seat).reduce({.into = rank_at(parent_of(seat, n)), .channel = tree});

    for (int height = top / 2; height >= 1; height /= 2)
      for (int seat = height; seat <= n; seat += 2 * height)
        half(parent_of(seat, n)).send({.to = rank_at(seat), .channel = tree});
  }
  return p;
}
TUTTI_PROGRAM(allreduce_tree, "Allreduce on a double binary tree, for many ranks",
              in_place_parameter(true));
