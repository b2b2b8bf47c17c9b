// A ring within each node leaves every seat with the node's sum of one slice. The ranks in the same
// seat of all nodes allreduce that slice round a ring of their own, and the nodes hand it out.
//
// With m nodes of g ranks: 2(g-1) + 2(m-1) hops. A rank sends only 2(m-1)/(gm) times the buffer
// over the network.
#include <tutti/programs/prelude.h>

using namespace tutti;

/// Sums a range round the ring, to end on `ring[owner]`.
static void collect(const Buffer& data, const std::vector<int>& ring, int owner, int index,
                    int count) {
  for (std::size_t hop = 1; hop < ring.size(); ++hop)
    data.chunk(ring[(owner + hop) % ring.size()], index, {.count = count})
        .reduce({.into = ring[(owner + hop + 1) % ring.size()]});
}

/// Passes a range from `ring[owner]` round the ring.
static void hand_out(const Buffer& data, const std::vector<int>& ring, int owner, int index,
                     int count) {
  Chunk chunk = data.chunk(ring[owner], index, {.count = count});
  for (std::size_t hop = 1; hop < ring.size(); ++hop)
    chunk = chunk.send({.to = ring[(owner + hop) % ring.size()]});
}

static Program allreduce_hierarchical(const Topology& topology, const Params& params) {
  const int nodes = static_cast<int>(topology.nodes().size());
  int seats = topology.ranks();  // of the smallest node
  std::vector<std::vector<int>> rings;
  for (const std::vector<int>& node : topology.nodes()) {
    seats = std::min(seats, static_cast<int>(node.size()));
    rings.push_back(find_ring(topology, node));
  }
  Program p(allreduce(
      {.ranks = topology.ranks(), .chunks = seats * nodes, .in_place = params.in_place()}));
  const Buffer data = p.output();
  for (int rank = 0; rank < topology.ranks(); ++rank)
    p.input().chunk(rank, 0, {.count = seats * nodes}).send({.to = rank, .buffer = data});

  p.phase("reduce-scatter within each node");
  for (const std::vector<int>& ring : rings)
    for (int seat = 0; seat < seats; ++seat) collect(data, ring, seat, seat * nodes, nodes);

  p.phase("allreduce across the nodes");
  for (int seat = 0; seat < seats; ++seat) {
    std::vector<int> rail;
    for (const std::vector<int>& ring : rings) rail.push_back(ring[seat]);
    for (int node = 0; node < nodes; ++node) {
      collect(data, rail, node, seat * nodes + node, 1);
      hand_out(data, rail, node, seat * nodes + node, 1);
    }
  }

  p.phase("all-gather within each node");
  for (const std::vector<int>& ring : rings)
    for (int seat = 0; seat < seats; ++seat) hand_out(data, ring, seat, seat * nodes, nodes);
  return p;
}
TUTTI_PROGRAM(allreduce_hierarchical, "Allreduce by rings within and across nodes",
              in_place_parameter(true));
