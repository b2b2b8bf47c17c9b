// Allreduce by all-pairs steps: a reduce-scatter within each node, an allreduce along each rail
// (one rank of every node), and an allgather within each node. With two nodes, a rail's allreduce
// is one exchange, which sends the same bytes in one hop fewer. Every chunk is reduced in the same
// order: the ranks of each node, and then the nodes.
//
// With m nodes of g ranks: 4 hops, or 3 on two nodes and 2 on one. A rank sends 2(m-1)/(gm) times
// the buffer over the network.
#include <tutti/programs/prelude.h>

using namespace tutti;

/// Sends `chunk` to the other ranks of its node.
static void send_within_node(const Topology& topology, const Chunk& chunk) {
  for (const int rank : topology.nodes()[topology.node_of(chunk.rank())]) chunk.send({.to = rank});
}

static Program allreduce_on_two_nodes(const Topology& topology, bool in_place) {
  const int rails =
      static_cast<int>(std::max(topology.nodes()[0].size(), topology.nodes()[1].size()));
  require_size_within_limits({.operations = 2LL * rails * topology.ranks()});
  Program p(allreduce({.ranks = topology.ranks(), .chunks = rails, .in_place = in_place}));

  for (int rail = 0; rail < rails; ++rail) {
    const std::vector<Chunk> sums = node_sums(p, topology, rail, rail, std::nullopt);
    for (const Chunk& own : sums)
      send_within_node(topology,
                       ordered_sum(sums, {.to = own.rank(), .buffer = p.output(), .index = rail}));
  }
  return p;
}

static Program allreduce_rails(const Topology& topology, const Params& params) {
  if (topology.nodes().size() == 2) return allreduce_on_two_nodes(topology, params.in_place());
  const int n = topology.ranks();
  require_size_within_limits({.operations = n * (2LL * n + std::ssize(topology.nodes()) - 1)});
  Program p(allreduce({.ranks = n, .chunks = n, .in_place = params.in_place()}));

  int index = 0;  // Each rank owns one chunk, whose index also selects its rail.
  for (const std::vector<int>& home : topology.nodes())
    for (const int owner : home) {
      const Chunk total = ordered_sum(node_sums(p, topology, index, index, owner),
                                      {.to = owner, .buffer = p.output(), .index = index});
      for (const std::vector<int>& node : topology.nodes())
        send_within_node(topology,
                         &node == &home ? total : total.send({.to = node[index % node.size()]}));
      ++index;
    }
  return p;
}
TUTTI_PROGRAM(allreduce_rails, "Allreduce between all pairs within nodes and along rails",
              in_place_parameter(true));
