// The `place_dependencies` pass makes each instruction wait for the conflicting instructions in
// other blocks of its rank:
//
//   block 0: r -> output[0]    =>    block 0: r -> output[0]
//   block 1: s output[0]             block 1: s output[0], after block 0's step
//
// It omits a dependency that block order, messages and other dependencies already imply. The search
// for such a path is bounded, so a dependency that only a very long path implies is kept.
//
// Requires: the instructions are in the order that `order` chose, and no relay chain of more than
// one chunk visits a rank twice.
//
// Guarantees: the schedule has no data race. Every dependency is on an earlier instruction, so none
// can cause a deadlock.
#pragma once

#include <tutti/compiler/passes/instruction_graph.h>

namespace tutti {

/// If `protocol` is LL or LL128, a receiving step loads its `src` before its message arrives. The
/// pass then does not rely on that message to order the load.
void place_dependencies(InstructionGraph& graph, Protocol protocol);

}  // namespace tutti
