#include <tutti/compiler/analysis/step_graph.h>
#include <tutti/runtime/comm/describe_wait.h>

#include <fmt/core.h>

namespace tutti {
namespace {

/// Returns the first step of `rank` that exchanges a message with `peer`, or `none`. `other_end` is
/// `Node::sender` to find a receive from `peer`, or `Node::receiver` to find a send to it.
int first_step_with_peer(const StepGraph& step_graph, int rank, int peer,
                         int StepGraph::Node::* other_end) {
  for (int block = step_graph.first_blocks[rank]; block < step_graph.first_blocks[rank + 1];
       ++block)
    for (int step = step_graph.blocks[block].first; step < step_graph.blocks[block].end; ++step)
      if (const int other = step_graph.nodes[step].*other_end;
          other != none && step_graph.block_of(other).rank == peer)
        return step;
  return none;
}

}  // namespace

Diagnostic describe_wait(const VerifiedSchedule& schedule, WaitReason reason, int rank, int peer,
                         int step) {
  const StepGraph& step_graph = schedule.step_graph();
  const auto at_step = [&](int node, const std::string& awaited) {
    return Diagnostic{.place = FileLocation(schedule.schedule().file, step_graph.step(node).line),
                      .message = step_graph.describe(node) + " waits for " + awaited};
  };
  const int receive =
      step != none ? step : first_step_with_peer(step_graph, rank, peer, &StepGraph::Node::sender);
  const int send = first_step_with_peer(step_graph, rank, peer, &StepGraph::Node::receiver);
  const bool waits_for_reader =
      step == none && (reason == WaitReason::credit || reason == WaitReason::exit);
  if (send != none && (waits_for_reader || receive == none))
    return at_step(send, fmt::format("rank {} to receive a message", peer));
  if (receive != none) return at_step(receive, fmt::format("a message from rank {}", peer));
  return {.message = fmt::format("rank {} waits for rank {} to make the same call", rank, peer)};
}

}  // namespace tutti
