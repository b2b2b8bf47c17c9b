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

IndexSpan specified_chunks(const ChunkGraph& graph, int rank, int buffer) {
  if (buffer >= first_scratch_buffer) return {0, graph.buffers[buffer].chunks[rank]};
  const Collective& collective = graph.collective;
  IndexSpan chunks;
  const auto cover = [&](int named_buffer, int count) {
    const Location start = resolve_alias(collective, {rank, named_buffer, 0});
    if (start.buffer == buffer) chunks.cover(start.index, count);
  };
  if (collective.has_input(rank)) cover(input_buffer, collective.input_chunks(rank));
  if (collective.has_output(rank)) cover(output_buffer, collective.output_chunks(rank));
  return chunks;
}

std::vector<IndexSpan> used_chunks(const ChunkGraph& graph) {
  const int ranks = graph.collective.ranks();
  std::vector<IndexSpan> used;
  bool covers_all = true;
  for (int buffer = 0; buffer < std::ssize(graph.buffers); ++buffer)
    for (int rank = 0; rank < ranks; ++rank) {
      used.push_back(specified_chunks(graph, rank, buffer));
      covers_all = covers_all && used.back().size() == graph.buffers[buffer].chunks[rank];
    }
  if (covers_all) return used;
  for (const Operation& op : graph.operations)
    for (const Location at : {op.from, op.to, op.operand})
      if (at.buffer < first_scratch_buffer)
        used[at.buffer * ranks + at.rank].cover(at.index, op.count);
  return used;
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
