// Implements the `resolve_in_place_hazards` pass of op_graph.h.
#include <tutti/compiler/plan/op_graph.h>
#include <tutti/dsl/support/key_numbering.h>

#include <algorithm>

namespace tutti {

int aliased_output_part(const Collective& collective, int rank, int input_part) {
  if (!collective.in_place()) return none;
  const int part = input_part + (collective.input_offset(rank) - collective.output_offset(rank)) /
                                    collective.config().chunks;
  return part >= 0 && part < collective.parts(rank).output ? part : none;
}

void resolve_in_place_hazards(OpGraph& graph, const Collective& collective) {
  if (!collective.in_place()) return;

  // Find the operations that read each output range through the input that aliases it.
  KeyNumbering ranges;
  const auto key = [&](int rank, int output_part, const OpGraph::Op& op) {
    return static_cast<std::uint64_t>(rank) << 32 |
           (output_part * collective.config().chunks + op.chunks.first);
  };
  std::vector<std::vector<int>> readers;  // Indexed by the range's number in `ranges`.
  for (int op = 0; op < length(graph.ops); ++op)
    for (const int source : graph.ops[op].sources) {
      const auto [space, rank, part] = graph.stored[source].operand;
      if (space != MemorySpace::input) continue;
      const int output_part = aliased_output_part(collective, rank, part);
      if (output_part == none) continue;
      const int range = ranges.add(key(rank, output_part, graph.ops[op]));
      if (range == length(readers)) readers.emplace_back();
      readers[range].push_back(op);
    }

  const int stored_count = length(graph.stored);
  for (int value = 0; value < stored_count; ++value) {
    const Operand output = graph.stored[value].operand;
    const int writer = graph.stored[value].writer;
    if (output.space != MemorySpace::output) continue;
    const int range = ranges.find(key(output.rank, output.index, graph.ops[writer]));
    if (range == none) continue;

    std::vector<int>& hazards = readers[range];
    std::erase(hazards, writer);  // An operation reads each element before it writes it.
    int safe_level = 0;
    for (const int reader : hazards) safe_level = std::max(safe_level, graph.ops[reader].level + 1);
    if (safe_level <= graph.ops[writer].level) {
      std::ranges::copy(hazards, std::back_inserter(graph.ops[writer].war_dependencies));
      continue;
    }
    graph.stored[value].operand = {MemorySpace::slot, output.rank, none};
    graph.stored.push_back({.operand = output, .writer = length(graph.ops)});
    graph.ops.push_back({.rank = output.rank,
                         .level = safe_level,
                         .chunks = graph.ops[writer].chunks,
                         .sources = {value},
                         .targets = {length(graph.stored) - 1},
                         .war_dependencies = std::move(hazards)});
  }
}

}  // namespace tutti
