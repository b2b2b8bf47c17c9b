#include <tutti/compiler/passes/instruction_graph.h>
#include <tutti/dsl/support/text.h>

#include <fmt/format.h>

namespace tutti {

std::string to_string(const InstructionGraph& graph) {
  std::string text;
  for (int index = 0; index < length(graph.instructions); ++index) {
    const Instruction& instruction = graph.instructions[index];
    const OperationInfo& info = graph.op_infos[instruction.op_id];
    const auto range = [&](Location at) {
      return format_range(graph.source.buffers[at.buffer].name, at.index, instruction.count);
    };
    text += fmt::format("%{} line {}: rank {} {}", index,
                        graph.operation(instruction.op_id).where.line(), instruction.rank(),
                        name(instruction.type));
    if (reads_src(instruction.type)) text += " " + range(instruction.src);
    if (writes_dst(instruction.type)) text += " -> " + range(instruction.dst);
    if (receives(instruction.type)) text += fmt::format(", from %{}", info.first_instruction);
    if (info.channel != none) text += fmt::format(", channel {}", info.channel);
    if (instruction.block != none) text += fmt::format(", block {}", instruction.block);
    if (instruction.may_fuse) text += ", relays";
    if (index < graph.dependencies.size() && !graph.dependencies[index].empty())
      text += fmt::format(", after %{}", fmt::join(graph.dependencies[index], " %"));
    text += '\n';
  }
  return text;
}

}  // namespace tutti
