#include <tutti/compiler/passes/localize_reductions.h>
#include <tutti/dsl/support/index.h>

#include <utility>

namespace tutti {

void localize_reductions(ChunkGraph& graph) {
  const int recv_buffer = length(graph.buffers);
  std::vector<int> recv_chunks(graph.collective.ranks());  // Indexed by rank.
  for (const Operation& op : std::exchange(graph.operations, {})) {
    Operation send = op;
    if (!op.reduces || op.is_local()) {
      graph.operations.push_back(send);
      continue;
    }
    const bool lands_in_dst = op.operand != op.to;
    if (!lands_in_dst)
      send.to = {op.to.rank, recv_buffer,
                 std::exchange(recv_chunks[op.to.rank], recv_chunks[op.to.rank] + op.count)};
    send.operand = send.to;
    send.reduces = false;
    graph.operations.push_back(send);

    Operation reduction = op;
    reduction.from = lands_in_dst ? op.operand : send.to;
    reduction.operand = op.to;
    reduction.send_block = op.recv_block;
    reduction.channel.reset();
    graph.operations.push_back(reduction);
  }
  graph.buffers.push_back({.name = "inbox", .chunks = std::move(recv_chunks)});
}

}  // namespace tutti
