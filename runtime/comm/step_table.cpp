#include <tutti/compiler/analysis/step_graph.h>
#include <tutti/runtime/comm/step_table.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti {

StepTable::StepTable(const VerifiedSchedule& schedule, int rank) : file_(schedule.schedule().file) {
  const StepGraph& graph = schedule.step_graph();
  const auto rank_of = [&](int node) { return node == none ? none : graph.block_of(node).rank; };
  for (int index = graph.first_blocks[rank]; index < graph.first_blocks[rank + 1]; ++index) {
    const StepGraph::Block& block = graph.blocks[index];
    if (steps_.empty()) first_node_ = block.first;
    for (int node = block.first; node < block.end; ++node)
      steps_.push_back({graph.step(node), block.source->id, node - block.first,
                        rank_of(graph.nodes[node].sender), rank_of(graph.nodes[node].receiver)});
  }
}

Diagnostic StepTable::describe_wait(WaitReason reason, int rank, int peer, int step) const {
  const auto at_step = [&](const Entry& entry, const std::string& awaited) {
    return Diagnostic{.place = FileLocation(file_, entry.step.line),
                      .message = describe_step(rank, entry.block, entry.position, entry.step) +
                                 " waits for " + awaited};
  };
  const auto receive = step != none ? steps_.begin() + (step - first_node_)
                                    : std::ranges::find(steps_, peer, &Entry::sender);
  const auto send = std::ranges::find(steps_, peer, &Entry::receiver);
  const bool waits_for_reader =
      step == none && (reason == WaitReason::credit || reason == WaitReason::exit);
  if (send != steps_.end() && (waits_for_reader || receive == steps_.end()))
    return at_step(*send, fmt::format("rank {} to receive a message", peer));
  if (receive != steps_.end())
    return at_step(*receive, fmt::format("a message from rank {}", peer));
  return {.message = fmt::format("rank {} waits for rank {} to make the same call", rank, peer)};
}

}  // namespace tutti
