// The `fuse` pass merges each send that is marked `may_fuse` into the receive before it:
//
//   r, s      =>    rcs
//   rrc, s    =>    rrs     if no other operation reads the sum, and none of it is a final output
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
