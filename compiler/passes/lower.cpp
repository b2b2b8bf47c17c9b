#include <tutti/compiler/passes/hazards.h>
#include <tutti/compiler/passes/lower.h>

#include <utility>

namespace tutti {
namespace {

void add_instructions(InstructionGraph& graph, int task) {
  const Operation& op = graph.operation(task);
  const auto add = [&](StepType type, Location src, Location dst) {
    graph.instructions.push_back(
        {.type = type, .src = src, .dst = dst, .count = op.count, .task = task});
  };
  graph.tasks[task].first = length(graph.instructions);
  if (op.is_local()) {
    add(op.reduces ? StepType::re : StepType::cpy, op.from, op.to);
  } else {
    add(StepType::s, op.from, op.from);
    add(op.reduces ? StepType::rrc : StepType::r, op.operand, op.to);
  }
  graph.tasks[task].last = length(graph.instructions) - 1;
}

}  // namespace

InstructionGraph lower(ChunkGraph source) {
  InstructionGraph graph{.source = std::move(source)};
  const int tasks = length(graph.source.operations);
  graph.tasks.resize(tasks);
  graph.instructions.reserve(std::size_t{2} * tasks);

  Hazards hazards(graph.source);
  for (int task = 0; task < tasks; ++task) {
    const Operation& op = graph.operation(task);
    add_instructions(graph, task);

    hazards.begin(task);
    hazards.read(op.from, op.count);
    if (const auto writers = hazards.found(); writers.size() == 1 && !op.is_local()) {
      const Operation& writer = graph.operation(writers[0]);
      if (!writer.is_local() && writer.to == op.from && writer.count == op.count)
        graph.tasks[task].forwards = writers[0];
    }
    if (op.reduces) hazards.read(op.operand, op.count);
    for (const int writer : hazards.found()) ++graph.tasks[writer].uses;
    hazards.write(op.to, op.count);
    graph.predecessors.append(hazards.found());
  }

  std::vector<bool> is_result(tasks);
  for_each_result(graph.source.collective, [&](Location chunk) {
    const int writer = hazards.writer(chunk);
    if (writer == none || is_result[writer]) return;
    is_result[writer] = true;
    ++graph.tasks[writer].uses;
  });
  return graph;
}

}  // namespace tutti
