// Pipelined broadcast: the buffer moves along a chain in chunks, so that all links of the chain are
// busy at once.
//
// n-1 hops for the first chunk, and one more step for each further chunk. A rank sends the buffer
// once.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program broadcast_chain(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  const int root = params.root(n);
  const int chunks = params.integer("chunks");
  require_size_within_limits({.operations = chunks * (n - 1LL)});
  const std::vector<int> chain = find_chain(topology, root);
  Program p(broadcast({.ranks = n, .chunks = chunks, .in_place = params.in_place(), .root = root}));

  for (int index = 0; index < chunks; ++index) {
    Chunk chunk = p.input().chunk(root, index);
    for (const int rank : chain) chunk = chunk.send({.to = rank, .buffer = p.output()});
  }
  return p;
}
TUTTI_PROGRAM(broadcast_chain, "Broadcast along a pipelined chain, for large buffers",
              in_place_parameter(true), root_parameter(),
              {"chunks", 8, "The number of chunks in the pipeline"});
