#include <tutti/compiler/analysis/chunk_numbering.h>
#include <tutti/compiler/analysis/dry_run.h>
#include <tutti/compiler/verify/plan/schedule_outputs.h>

namespace tutti::plan_verifier {
namespace {

/// Executes every step of the schedule on `memory`, which holds the expression in each chunk and is
/// indexed by chunk id.
void run_steps(const VerifiedSchedule& schedule, const ChunkNumbering& chunk_ids,
               std::vector<int>& memory, ExpressionTable& expressions) {
  const StepGraph& step_graph = schedule.step_graph();
  std::vector<int> messages;
  std::vector<int> message_starts(step_graph.nodes.size());  // Indexed by sending step.
  const FifoConfig fifos{.depth = fifo_depth(schedule.schedule().protocol)};
  for (const int step : dry_run(step_graph, fifos).order) {
    const StepType type = step_graph.step(step).type;
    const auto [src, dst, count] = chunk_ids.accesses_of(step_graph, step);
    message_starts[step] = length(messages);
    for (int i = 0; i < count; ++i) {
      int value = none;
      if (receives(type)) {
        const int sent = messages[message_starts[step_graph.nodes[step].sender] + i];
        value = expressions.move_to(step_graph.block_of(step).rank, sent);
        if (reduces(type)) value = expressions.reduce(value, memory[src + i]);
      } else {
        value = memory[src + i];
        if (reduces(type)) value = expressions.reduce(memory[dst + i], value);
      }
      if (writes_dst(type)) memory[dst + i] = value;
      if (sends(type)) messages.push_back(value);
    }
  }
}

}  // namespace

std::vector<std::vector<int>> schedule_outputs(const VerifiedSchedule& schedule,
                                               const Collective& collective,
                                               ExpressionTable& expressions) {
  const std::optional<ChunkNumbering> chunk_ids =
      ChunkNumbering::build(schedule.step_graph(), collective);
  if (!chunk_ids) throw InternalError("a verified schedule does not fit its buffers");

  std::vector<int> memory(chunk_ids->size(), none);
  for (int rank = 0; rank < collective.ranks(); ++rank) {
    const IndexSpan inputs = chunk_ids->numbered(rank, BufferKind::input);
    for (int chunk = inputs.first; chunk < inputs.end; ++chunk)
      memory[chunk_ids->at(rank, {BufferKind::input, chunk})] =
          expressions.input(rank, chunk / collective.config().chunks);
  }
  run_steps(schedule, *chunk_ids, memory, expressions);

  std::vector<std::vector<int>> outputs(collective.ranks());
  for (int rank = 0; rank < collective.ranks(); ++rank) {
    if (!collective.has_output(rank)) continue;
    const auto first = memory.begin() + chunk_ids->at(rank, {BufferKind::output, 0});
    outputs[rank].assign(first, first + collective.output_chunks(rank));
  }
  return outputs;
}

}  // namespace tutti::plan_verifier
