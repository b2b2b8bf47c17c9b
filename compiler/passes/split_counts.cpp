#include <tutti/compiler/passes/split_counts.h>

#include <algorithm>
#include <utility>

namespace tutti {

void split_counts(ChunkGraph& graph, int max_count) {
  if (std::ranges::all_of(graph.operations,
                          [&](const Operation& op) { return op.count <= max_count; }))
    return;
  for (const Operation& op : std::exchange(graph.operations, {}))
    for (int first = 0, pieces = (op.count - 1) / max_count + 1; pieces > 0; --pieces) {
      graph.operations.push_back(op.piece(first, (op.count - first) / pieces));
      first += graph.operations.back().count;
    }
}

}  // namespace tutti
