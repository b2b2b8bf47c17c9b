#include <tutti/compiler/passes/localize_reductions.h>
#include <tutti/dsl/support/index.h>

#include <utility>

namespace tutti {

void localize_reductions(ChunkGraph& graph) {
  const int inbox = length(graph.buffers);
  std::vector<int> sizes(graph.collective.ranks());
  for (const Operation& op : std::exchange(graph.operations, {})) {
    Operation send = op;
    if (!op.reduces || op.is_local()) {
      graph.operations.push_back(send);
      continue;
    }
    const bool has_room = op.operand != op.to;
    if (!has_room)
      send.to = {op.to.rank, inbox, std::exchange(sizes[op.to.rank], sizes[op.to.rank] + op.count)};
    send.operand = send.to;
    send.reduces = false;
    graph.operations.push_back(send);

    Operation sum = op;
    sum.from = has_room ? op.operand : send.to;
    sum.operand = op.to;
    sum.send_block = op.recv_block;
    sum.channel.reset();
    graph.operations.push_back(sum);
  }
  graph.buffers.push_back({.name = "inbox", .chunks = std::move(sizes)});
}

}  // namespace tutti
