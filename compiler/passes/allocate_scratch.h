// The `allocate_scratch` pass packs all named scratch buffers into one buffer on each rank, and
// drops the chunks that no instruction accesses:
//
//   r -> a[100:102]; r -> b[7:9]    =>    r -> scratch[0:2]; r -> scratch[2:4]
//
// Requires: the step types are final, so `fuse` has run if it is going to.
//
// Guarantees: the scratch buffer has no gaps. Distinct chunks stay distinct even if their lifetimes
// do not overlap, because reuse would order steps that the program leaves independent.
#pragma once

#include <tutti/compiler/passes/instruction_graph.h>

namespace tutti {

void allocate_scratch(InstructionGraph& graph);

}  // namespace tutti
