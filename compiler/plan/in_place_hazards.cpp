#include <tutti/compiler/plan/op_graph.h>

#include <algorithm>
#include <map>
#include <tuple>

namespace tutti {

int aliased_output_part(const Collective& collective, int rank, int input_part) {
  if (!collective.in_place()) return none;
  const int part = input_part + (collective.input_offset(rank) - collective.output_offset(rank)) /
                                    collective.shape().chunks;
  return part >= 0 && part < collective.parts(rank).output ? part : none;
}

void resolve_in_place_hazards(OpGraph& graph, const Collective& collective) {
  if (!collective.in_place()) return;

  // The operations that read each output's memory as an input, by rank, part and first chunk.
  std::map<std::tuple<int, int, int>, std::vector<int>> readers;
  for (int op = 0; op < length(graph.ops); ++op)
    for (const int source : graph.ops[op].sources)
      if (const auto [space, rank, part] = graph.stored[source].operand;
          space == MemorySpace::input)
        readers[{rank, aliased_output_part(collective, rank, part), graph.ops[op].chunks.first}]
            .push_back(op);

  const int stored_count = length(graph.stored);
  for (int value = 0; value < stored_count; ++value) {
    const Operand output = graph.stored[value].operand;
    const int writer = graph.stored[value].writer;
    if (output.space != MemorySpace::output) continue;
    const auto found = readers.find({output.rank, output.index, graph.ops[writer].chunks.first});
    if (found == readers.end()) continue;

    std::vector<int>& hazards = found->second;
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
