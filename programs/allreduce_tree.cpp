// Double binary tree, as in NCCL. Each half of the buffer is reduced up its own binary tree, and
// the total is broadcast back down. Half of a tree's ranks are leaves, which send little. The
// second tree is shifted by one rank, so that the inner ranks of each tree are leaves of the other.
//
// 2 log2(n) hops. A rank sends at most twice the buffer.
#include <tutti/programs/prelude.h>

using namespace tutti;

/// Returns the parent in a binary tree whose positions are numbered 1 to n by in-order traversal.
/// The lowest set bit of a position is 2 to the power of its height, so the odd positions are the
/// leaves.
static int tree_parent(int position, int n) {
  do {
    const int stride = position & -position;
    position = (position - stride) | (2 * stride);
  } while (position > n);
  return position;
}

static Program allreduce_tree(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  const int root = static_cast<int>(std::bit_floor<unsigned>(n));
  Program p(allreduce({.ranks = n, .chunks = 2, .in_place = params.in_place()}));

  for (const int tree : {0, 1}) {
    const auto rank_at = [&](int position) { return (position - 1 + tree) % n; };
    const auto half = [&](int position) { return p.output().chunk(rank_at(position), tree); };
    for (int rank = 0; rank < n; ++rank)
      p.input().chunk(rank, tree).send({.to = rank, .buffer = p.output()});

    for (int stride = 1; stride < root; stride *= 2)
      for (int position = stride; position <= n; position += 2 * stride)
        half(position).reduce({.into = rank_at(tree_parent(position, n)), .channel = tree});

    for (int stride = root / 2; stride >= 1; stride /= 2)
      for (int position = stride; position <= n; position += 2 * stride)
        half(tree_parent(position, n)).send({.to = rank_at(position), .channel = tree});
  }
  return p;
}
TUTTI_PROGRAM(allreduce_tree, "Allreduce on a double binary tree, for many ranks",
              in_place_parameter(true));
