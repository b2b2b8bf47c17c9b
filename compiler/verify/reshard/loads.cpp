#include <tutti/compiler/verify/reshard/loads.h>
#include <tutti/dsl/tensor/box_table.h>

#include <fmt/core.h>

namespace tutti {
namespace {

/// By cell.
std::vector<std::int64_t> chunk_sizes(const ChunkNumbering& cells, const Collective& reshard) {
  const int chunks = reshard.config().chunks;
  std::vector<std::int64_t> sizes(cells.size());
  const auto enter = [&](int cell, const std::vector<BoxTable::Entry>& entries) {
    for (const BoxTable::Entry& entry : entries)
      for (int chunk = 0; chunk < chunks; ++chunk)
        sizes[cell++] = even_share(entry.box.elements(), chunks, chunk).size();
  };
  for (int rank = 0; rank < reshard.ranks(); ++rank) {
    enter(cells.at(rank, {BufferKind::input, 0}), reshard.boxes()->ranks[rank].inputs);
    enter(cells.at(rank, {BufferKind::output, 0}), reshard.boxes()->ranks[rank].outputs);
  }
  return sizes;
}

}  // namespace

std::vector<std::int64_t> find_loads(const StepGraph& step_graph, const ChunkNumbering& cells,
                                     const Collective& reshard, std::span<const int> order,
                                     Findings& findings) {
  std::vector<std::int64_t> sizes = chunk_sizes(cells, reshard);
  std::vector<std::int64_t> loads(step_graph.nodes.size());
  for (const int node : order) {
    const Step& step = step_graph.step(node);
    const auto fail = [&](const std::string& fault) {
      findings.error(FindingKind::malformed, step.line, step_graph.describe(node) + fault);
    };
    if (step.count > 1) fail(" covers several boxes, but in a reshard cnt is 1");
    const ChunkAccess touch = cells.accesses_of(step_graph, node);
    if (touch.count == 0) continue;

    loads[node] = receives(step.type) ? loads[step_graph.nodes[node].sender] : sizes[touch.read];
    if (touch.write != none && step.dst.buffer == BufferKind::input)
      fail(" writes the input, which a reshard only reads");
    if (touch.write != none && step.dst.buffer == BufferKind::scratch &&
        step.type != StepType::re && touch.write != touch.read)
      sizes[touch.write] = loads[node];
    for (const int cell : {touch.read, touch.write})
      if (cell != none && sizes[cell] != loads[node])
        fail(fmt::format(" meets a chunk of {} elements with one of {}", loads[node], sizes[cell]));
  }
  return loads;
}

}  // namespace tutti
