// The `lower` pass turns the chunk graph into per-rank instructions, and makes the dependencies
// between operations explicit. A transfer becomes two instructions, and a local operation one:
//
//   send from rank 0 to rank 1        =>    rank 0: s;  rank 1: r
//   reduce from rank 0 into rank 1    =>    rank 0: s;  rank 1: rrc
//   local send, local reduce          =>    cpy, re
//
// Requires: every pass that adds, removes or rewrites operations has run.
//
// Guarantees: the instructions are in program order. Each operation has its `predecessors`,
// `forwarded_op` and `use_count`. Channels and blocks are not assigned yet.
#pragma once

#include <tutti/compiler/passes/instruction_graph.h>

namespace tutti {

InstructionGraph lower(ChunkGraph source);

}  // namespace tutti
