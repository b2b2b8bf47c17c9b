#include <tutti/compiler/verify/reshard/step_elements.h>
#include <tutti/dsl/tensor/box_table.h>

#include <fmt/core.h>

namespace tutti {
namespace {

/// Returns the number of elements in each chunk, indexed by chunk id. Scratch chunks get 0.
std::vector<std::int64_t> reshard_chunk_sizes(const ChunkNumbering& chunk_ids,
                                              const Collective& reshard) {
  const int chunks = reshard.config().chunks;
  std::vector<std::int64_t> sizes(chunk_ids.size());
  const auto add_boxes = [&](int chunk_id, const std::vector<BoxTable::Entry>& entries) {
    for (const BoxTable::Entry& entry : entries)
      for (int chunk = 0; chunk < chunks; ++chunk)
        sizes[chunk_id++] = even_share(entry.box.elements(), chunks, chunk).size();
  };
  for (int rank = 0; rank < reshard.ranks(); ++rank) {
    add_boxes(chunk_ids.at(rank, {BufferKind::input, 0}), reshard.boxes()->ranks[rank].inputs);
    add_boxes(chunk_ids.at(rank, {BufferKind::output, 0}), reshard.boxes()->ranks[rank].outputs);
  }
  return sizes;
}

}  // namespace

std::vector<std::int64_t> compute_step_elements(const StepGraph& step_graph,
                                                const ChunkNumbering& chunk_ids,
                                                const Collective& reshard,
                                                std::span<const int> order, Findings& findings) {
  std::vector<std::int64_t> sizes = reshard_chunk_sizes(chunk_ids, reshard);
  std::vector<std::int64_t> elements_moved(step_graph.nodes.size());
  for (const int node : order) {
    const Step& step = step_graph.step(node);
    const auto fail = [&](const std::string& problem) {
      findings.error(FindingKind::malformed, step.line, step_graph.describe(node) + problem);
    };
    if (step.count > 1) fail(" covers several boxes, but in a reshard cnt is 1");
    const ChunkAccess access = chunk_ids.accesses_of(step_graph, node);
    if (access.count == 0) continue;

    elements_moved[node] =
        receives(step.type) ? elements_moved[step_graph.nodes[node].sender] : sizes[access.read];
    if (access.write != none && step.dst.buffer == BufferKind::input)
      fail(" writes the input, which a reshard only reads");
    if (access.write != none && step.dst.buffer == BufferKind::scratch &&
        step.type != StepType::re && access.write != access.read)
      sizes[access.write] = elements_moved[node];
    for (const int chunk_id : {access.read, access.write})
      if (chunk_id != none && sizes[chunk_id] != elements_moved[node])
        fail(fmt::format(" mixes chunks of {} and {} elements", elements_moved[node],
                         sizes[chunk_id]));
  }
  return elements_moved;
}

}  // namespace tutti
