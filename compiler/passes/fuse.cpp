#include <tutti/compiler/passes/fuse.h>

namespace tutti {

void fuse(InstructionGraph& graph) {
  int kept = 0;
  for (const Instruction& instruction : graph.instructions) {
    OperationInfo& info = graph.op_infos[instruction.op_id];
    if (!instruction.may_fuse) {
      graph.instructions[kept++] = instruction;
    } else if (Instruction& receive = graph.instructions[kept - 1]; receive.type == StepType::r) {
      receive.type = StepType::rcs;
    } else {
      receive.type = graph.op_infos[receive.op_id].use_count == 1 ? StepType::rrs : StepType::rrcs;
    }
    if (!receives(instruction.type)) info.first_instruction = kept - 1;
    if (!sends(instruction.type)) info.last_instruction = kept - 1;
  }
  graph.instructions.resize(kept);
}

}  // namespace tutti
