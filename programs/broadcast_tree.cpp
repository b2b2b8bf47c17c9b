// In each round, every rank that has the data sends it to one neighbour that has not. Where all
// ranks are linked, that is the binomial tree.
//
// There it takes log2(n) hops, and the root sends the buffer log2(n) times.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program broadcast_tree(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  const int root = params.root(n);
  Program p(broadcast({.ranks = n, .in_place = params.in_place(), .root = root}));

  std::vector<Chunk> holders{p.input().chunk(root, 0).send({.to = root, .buffer = p.output()})};
  std::vector<int> waiting;
  for (int distance = 1; distance < n; ++distance) waiting.push_back((root + distance) % n);

  while (!waiting.empty()) {
    const std::size_t senders = holders.size();
    for (std::size_t i = 0; i < senders; ++i) {
      const auto next = std::ranges::find_if(
          waiting, [&](int rank) { return topology.linked(holders[i].rank(), rank); });
      if (next == waiting.end()) continue;
      holders.push_back(holders[i].send({.to = *next}));
      waiting.erase(next);
    }
    require(holders.size() > senders, "some ranks cannot be reached from the root");
  }
  return p;
}
TUTTI_PROGRAM(broadcast_tree, "Broadcast down a binomial tree, for small buffers",
              in_place_parameter(true), root_parameter());
