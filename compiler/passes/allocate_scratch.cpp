#include <tutti/compiler/passes/allocate_scratch.h>

#include <utility>

namespace tutti {
namespace {

/// Returns 0 for each scratch chunk that an instruction accesses, and `none` for every other chunk.
/// Also overwrites each instruction's unused `src` or `dst` with the one that it uses.
PerChunk<int> find_used_scratch(InstructionGraph& graph) {
  PerChunk<int> used(graph.source, none);
  for (Instruction& instruction : graph.instructions) {
    // An unused field must not keep a chunk alive.
    if (!reads_src(instruction.type)) instruction.src = instruction.dst;
    if (!writes_dst(instruction.type)) instruction.dst = instruction.src;
    for (const Location start : {instruction.src, instruction.dst})
      if (start.buffer >= first_scratch_buffer)
        for (int i = 0; i < instruction.count; ++i) used[start + i] = 0;
  }
  return used;
}

}  // namespace

void allocate_scratch(InstructionGraph& graph) {
  std::vector<BufferSizes>& buffers = graph.source.buffers;
  PerChunk<int> offsets = find_used_scratch(graph);
  std::vector<int> sizes(graph.source.collective.ranks());
  for (int buffer = first_scratch_buffer; buffer < length(buffers); ++buffer)
    for (int rank = 0; rank < length(sizes); ++rank)
      for (int index = 0; index < buffers[buffer].chunks[rank]; ++index)
        if (int& offset = offsets[{rank, buffer, index}]; offset != none) offset = sizes[rank]++;

  for (Instruction& instruction : graph.instructions)
    for (Location* start : {&instruction.src, &instruction.dst})
      if (start->buffer >= first_scratch_buffer)
        *start = {start->rank, first_scratch_buffer, offsets[*start]};
  buffers.resize(first_scratch_buffer);
  buffers.push_back({.name = "scratch", .chunks = std::move(sizes)});
}

}  // namespace tutti
