// The `fuse` pass merges each relay's send into the receive before it:
//
//   r, s      =>    rcs
//   rrc, s    =>    rrs     if only that send uses the sum, in any of its chunks
//   rrc, s    =>    rrcs    otherwise
//
// Requires: `order` has marked the sends that may fuse, and put each just after its receive.
//
// Guarantees: the remaining instructions keep their order, and each operation's `first_instruction`
// and `last_instruction` refer to them.
#pragma once

#include <tutti/compiler/passes/instruction_graph.h>

namespace tutti {

void fuse(InstructionGraph& graph);

}  // namespace tutti
