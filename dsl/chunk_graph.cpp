#include <tutti/dsl/chunk_graph.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <utility>

namespace tutti {

Location resolve_alias(const Collective& collective, Location location) {
  if (!collective.in_place() || location.buffer >= first_scratch_buffer) return location;
  const int rank = location.rank;
  const Parts parts = collective.parts(rank);
  const int offset = location.buffer == input_buffer ? collective.input_offset(rank)
                                                     : collective.output_offset(rank);
  return {rank, parts.input >= parts.output ? input_buffer : output_buffer,
          location.index + offset};
}

Operation Operation::piece(int first, int chunks) const {
  Operation result = *this;
  result.from = from + first;
  result.to = to + first;
  result.operand = operand + first;
  result.count = chunks;
  return result;
}

ChunkGraph::ChunkGraph(Collective specification, SourceLocation origin)
    : collective(std::move(specification)), where(origin), buffers{{"input", {}}, {"output", {}}} {
  for (int rank = 0; rank < collective.ranks(); ++rank)
    for (const int buffer : {input_buffer, output_buffer}) {
      const bool is_alias = resolve_alias(collective, {rank, buffer, 0}).buffer != buffer;
      const int chunks =
          buffer == input_buffer ? collective.input_chunks(rank) : collective.output_chunks(rank);
      buffers[buffer].chunks.push_back(is_alias ? 0 : chunks);
    }
}

std::string ChunkGraph::describe(Location location, int count) const {
  return fmt::format("rank {} {}", location.rank,
                     format_range(buffers[location.buffer].name, location.index, count));
}

std::string to_string(const ChunkGraph& graph) {
  std::string text;
  int phase = 0;
  for (const Operation& op : graph.operations) {
    if (std::exchange(phase, op.phase) != op.phase)
      text += fmt::format("# {}\n", graph.phases[phase]);
    text += fmt::format("line {}: {} = {}", op.where.line(), graph.describe(op.to, op.count),
                        graph.describe(op.from, op.count));
    if (op.reduces) text += " + " + graph.describe(op.operand, op.count);
    if (graph.instances > 1) text += fmt::format(", instance {}", op.instance);
    if (op.channel) text += fmt::format(", channel {}", *op.channel);
    if (op.send_block) text += fmt::format(", send_block {}", *op.send_block);
    if (op.recv_block) text += fmt::format(", recv_block {}", *op.recv_block);
    text += '\n';
  }
  return text;
}

}  // namespace tutti
