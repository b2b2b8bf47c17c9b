#include <tutti/programs/ordered_sum.h>

#include <span>

namespace tutti {

Chunk ordered_sum(const std::vector<Chunk>& terms, const SendTo& destination,
                  SourceLocation where) {
  require(!terms.empty(), "a sum needs at least one term", where);
  Chunk sum = terms.front().send(destination, where);
  for (const Chunk& term : std::span(terms).subspan(1))
    sum = term.reduce({.into = sum.rank(), .buffer = sum.buffer(), .index = sum.index()}, where);
  return sum;
}

std::vector<Chunk> node_sums(Program& program, const Topology& topology, int index, int rail,
                             std::optional<int> owner, SourceLocation where) {
  const Buffer scratch = program.scratch("node_sums");
  std::vector<Chunk> sums;
  for (const std::vector<int>& node : topology.nodes()) {
    int adder = node[rail % node.size()];
    if (adder == owner && topology.nodes().size() > 1) adder = node[(rail + 1) % node.size()];
    std::vector<Chunk> inputs;
    inputs.reserve(node.size());
    for (const int rank : node) inputs.push_back(program.input().chunk(rank, index, {}, where));
    sums.push_back(ordered_sum(inputs, {.to = adder, .buffer = scratch, .index = append}, where));
  }
  return sums;
}

}  // namespace tutti
