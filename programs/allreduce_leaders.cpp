// Allreduce through one leader for each node. A leader reduces the buffers of its node. Up to 8
// leaders exchange their sums, and each adds them in the same order and sends the total to its
// node. More leaders first reduce up a tree of radix 8, until at most 8 sums remain.
//
// With m nodes: 2 hops within nodes, and 2 ceil(log8(m)) - 1 over the network. With up to 8 nodes,
// a leader sends m-1 times the buffer over the network.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program allreduce_leaders(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  const int first = topology.nodes()[0][0];
  const std::vector<std::vector<Hop>> tree = leader_tree(topology, first, /*radix=*/8);
  Program p(allreduce({.ranks = n, .in_place = params.in_place()}));
  const Buffer sum = p.scratch("sum");

  p.phase("reduce");
  for (int rank = 0; rank < n; ++rank) p.input().chunk(rank, 0).send({.to = rank, .buffer = sum});
  for (std::size_t round = tree.size() - 1; round > 0; --round)
    for (const Hop& hop : tree[round]) sum.chunk(hop.to, 0).reduce({.into = hop.from});

  p.phase("exchange");  // It replaces the tree's first round, in both directions.
  std::vector<Chunk> sums{sum.chunk(first, 0)};
  for (const Hop& hop : tree[0]) sums.push_back(sum.chunk(hop.to, 0));
  for (const Chunk& own : sums) ordered_sum(sums, {.to = own.rank(), .buffer = p.output()});

  p.phase("broadcast");
  for (std::size_t round = 1; round < tree.size(); ++round)
    for (const Hop& hop : tree[round]) p.output().chunk(hop.from, 0).send({.to = hop.to});
  return p;
}
TUTTI_PROGRAM(allreduce_leaders, "Allreduce through one rank of each node, for small buffers",
              in_place_parameter(true));
