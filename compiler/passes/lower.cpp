#include <tutti/compiler/passes/hazard_tracker.h>
#include <tutti/compiler/passes/lower.h>

#include <utility>

namespace tutti {
namespace {

void add_instructions(InstructionGraph& graph, int op_id) {
  const Operation& op = graph.operation(op_id);
  const auto add = [&](StepType type, Location src, Location dst) {
    graph.instructions.push_back(
        {.type = type, .src = src, .dst = dst, .count = op.count, .op_id = op_id});
  };
  graph.op_infos[op_id].first_instruction = length(graph.instructions);
  if (op.is_local()) {
    add(op.reduces ? StepType::re : StepType::cpy, op.from, op.to);
  } else {
    add(StepType::s, op.from, op.from);
    add(op.reduces ? StepType::rrc : StepType::r, op.operand, op.to);
  }
  graph.op_infos[op_id].last_instruction = length(graph.instructions) - 1;
}

}  // namespace

InstructionGraph lower(ChunkGraph source) {
  InstructionGraph graph{.source = std::move(source)};
  const int op_count = length(graph.source.operations);
  graph.op_infos.resize(op_count);
  graph.instructions.reserve(std::size_t{2} * op_count);

  HazardTracker hazards(graph.source);
  for (int op_id = 0; op_id < op_count; ++op_id) {
    const Operation& op = graph.operation(op_id);
    add_instructions(graph, op_id);

    hazards.begin(op_id);
    hazards.read(op.from, op.count);
    // A transfer is a relay if its source is exactly the destination of one earlier transfer.
    if (const auto writers = hazards.predecessors(); writers.size() == 1 && !op.is_local()) {
      const Operation& writer = graph.operation(writers[0]);
      if (!writer.is_local() && writer.to == op.from && writer.count == op.count)
        graph.op_infos[op_id].forwarded_op = writers[0];
    }
    if (op.reduces) hazards.read(op.operand, op.count);
    for (const int writer : hazards.predecessors()) ++graph.op_infos[writer].use_count;
    hazards.write(op.to, op.count);
    graph.predecessors.append(hazards.predecessors());
  }

  // Holding a final output counts as one more use.
  std::vector<bool> writes_output(op_count);
  for_each_result(graph.source.collective, [&](Location chunk) {
    const int writer = hazards.last_writer(chunk);
    if (writer == none || writes_output[writer]) return;
    writes_output[writer] = true;
    ++graph.op_infos[writer].use_count;
  });
  return graph;
}

}  // namespace tutti
