#include <tutti/compiler/passes/instruction_graph.h>
#include <tutti/dsl/support/text.h>

#include <fmt/format.h>

namespace tutti {

std::string to_string(const InstructionGraph& graph) {
  std::string text;
  for (int number = 0; number < length(graph.instructions); ++number) {
    const Instruction& instruction = graph.instructions[number];
    const Task& task = graph.tasks[instruction.task];
    const auto range = [&](Location at) {
      return format_range(graph.source.buffers[at.buffer].name, at.index, instruction.count);
    };
    text += fmt::format("%{} line {}: rank {} {}", number,
                        graph.operation(instruction.task).where.line(), instruction.rank(),
                        name(instruction.type));
    if (reads_src(instruction.type)) text += " " + range(instruction.src);
    if (writes_dst(instruction.type)) text += " -> " + range(instruction.dst);
    if (receives(instruction.type)) text += fmt::format(", from %{}", task.first);
    if (task.channel != none) text += fmt::format(", channel {}", task.channel);
    if (instruction.block != none) text += fmt::format(", block {}", instruction.block);
    if (instruction.relays) text += ", relays";
    if (number < graph.dependencies.size() && !graph.dependencies[number].empty())
      text += fmt::format(", after %{}", fmt::join(graph.dependencies[number], " %"));
    text += '\n';
  }
  return text;
}

}  // namespace tutti
