#include <tutti/dsl/evaluate.h>

namespace tutti {

Evaluation evaluate(const ChunkGraph& graph, std::size_t operations) {
  const Collective& collective = graph.collective;
  Evaluation result{.values = ValueTable(collective),
                    .contents = PerChunk(graph, Value::undefined)};
  auto& [values, contents] = result;

  for (int rank = 0; rank < collective.ranks(); ++rank)
    if (collective.has_input(rank))
      for (int index = 0; index < collective.input_chunks(rank); ++index)
        contents[resolve_alias(collective, {rank, input_buffer, index})] =
            values.input(rank, index);

  for (std::size_t number = 0; number < operations; ++number) {
    const Operation& op = graph.operations[number];
    for (int i = 0; i < op.count; ++i) {
      const Value sent = contents[op.from + i];
      contents[op.to + i] =
          op.reduces ? values.reduce(sent, contents[op.operand + i], static_cast<int>(number))
                     : sent;
    }
  }
  return result;
}

}  // namespace tutti
