#include <tutti/compiler/passes/fuse.h>

namespace tutti {

void fuse(InstructionGraph& graph) {
  int kept = 0;
  for (const Instruction& instruction : graph.instructions) {
    Task& task = graph.tasks[instruction.task];
    if (!instruction.relays) {
      graph.instructions[kept++] = instruction;
    } else if (Instruction& receive = graph.instructions[kept - 1]; receive.type == StepType::r) {
      receive.type = StepType::rcs;
    } else {
      receive.type = graph.tasks[receive.task].uses == 1 ? StepType::rrs : StepType::rrcs;
    }
    if (!receives(instruction.type)) task.first = kept - 1;
    if (!sends(instruction.type)) task.last = kept - 1;
  }
  graph.instructions.resize(kept);
}

}  // namespace tutti
