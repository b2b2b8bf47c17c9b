// Reduce-scatter by all-pairs steps. Each node reduces a part on one of its ranks, which sends the
// sum along its rail (one rank of every node) to the part's owner. Every part is reduced in the
// same order: the ranks of each node, and then the nodes.
//
// With m nodes of g ranks: 2 hops, or 1 on one node. A rank sends (m-1)/(gm) times the input over
// the network.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program reducescatter_rails(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  require_size_within_limits({.operations = n * (n + std::ssize(topology.nodes()))});
  Program p(reducescatter({.ranks = n, .in_place = params.in_place()}));

  int rail = 0;
  for (const std::vector<int>& node : topology.nodes())
    for (const int owner : node)
      ordered_sum(node_sums(p, topology, owner, rail++, owner),
                  {.to = owner, .buffer = p.output(), .index = 0});
  return p;
}
TUTTI_PROGRAM(reducescatter_rails, "Reduce-scatter between all pairs within nodes and along rails",
              in_place_parameter(false));
