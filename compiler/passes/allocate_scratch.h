#pragma once

#include <tutti/compiler/passes/instruction_graph.h>

namespace tutti {

/// Packs the scratch chunks that instructions still touch into one buffer a rank, with no gaps.
/// No chunk is shared between two names, since that would order steps that the user left free.
void allocate_scratch(InstructionGraph& graph);

}  // namespace tutti
