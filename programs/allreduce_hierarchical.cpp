// Hierarchical allreduce. A ring reduce-scatter within each node leaves each local rank with the
// node's sum of one shard. The ranks with the same local index in all nodes (a rail) then run a
// ring allreduce of that shard. Finally, a ring allgather within each node distributes the shards.
//
// With m nodes of g ranks: 2(g-1) + 2(m-1) hops. A rank sends only 2(m-1)/(gm) times the buffer
// over the network.
#include <tutti/programs/prelude.h>

using namespace tutti;

/// Reduces a range of chunks around the ring, so that the sum ends on `ring[owner]`.
static void ring_reduce(const Buffer& data, const std::vector<int>& ring, int owner, int index,
                        int count) {
  for (std::size_t hop = 1; hop < ring.size(); ++hop)
    data.chunk(ring[(owner + hop) % ring.size()], index, {.count = count})
        .reduce({.into = ring[(owner + hop + 1) % ring.size()]});
}

/// Sends a range of chunks from `ring[owner]` to all other ranks of the ring.
static void ring_broadcast(const Buffer& data, const std::vector<int>& ring, int owner, int index,
                           int count) {
  Chunk chunk = data.chunk(ring[owner], index, {.count = count});
  for (std::size_t hop = 1; hop < ring.size(); ++hop)
    chunk = chunk.send({.to = ring[(owner + hop) % ring.size()]});
}

static Program allreduce_hierarchical(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  const int nodes = static_cast<int>(topology.nodes().size());
  int shards = n;  // the size of the smallest node
  for (const std::vector<int>& node : topology.nodes())
    shards = std::min(shards, static_cast<int>(node.size()));
  require_size_within_limits(
      {.operations = 2LL * shards * (n - nodes + nodes * (nodes - 1)),
       .moved_chunks = (2LL * (n - 1) + (params.in_place() ? 0 : n)) * shards * nodes});
  std::vector<std::vector<int>> rings;
  for (const std::vector<int>& node : topology.nodes()) rings.push_back(find_ring(topology, node));
  Program p(allreduce({.ranks = n, .chunks = shards * nodes, .in_place = params.in_place()}));
  const Buffer data = p.output();
  for (int rank = 0; rank < n; ++rank)
    p.input().chunk(rank, 0, {.count = shards * nodes}).send({.to = rank, .buffer = data});

  p.phase("reduce-scatter within each node");
  for (const std::vector<int>& ring : rings)
    for (int local = 0; local < shards; ++local)
      ring_reduce(data, ring, local, local * nodes, nodes);

  p.phase("allreduce across the nodes");
  for (int local = 0; local < shards; ++local) {
    std::vector<int> rail;
    for (const std::vector<int>& ring : rings) rail.push_back(ring[local]);
    for (int node = 0; node < nodes; ++node) {
      ring_reduce(data, rail, node, local * nodes + node, 1);
      ring_broadcast(data, rail, node, local * nodes + node, 1);
    }
  }

  p.phase("all-gather within each node");
  for (const std::vector<int>& ring : rings)
    for (int local = 0; local < shards; ++local)
      ring_broadcast(data, ring, local, local * nodes, nodes);
  return p;
}
TUTTI_PROGRAM(allreduce_hierarchical, "Allreduce by rings within and across nodes",
              in_place_parameter(true));
