#pragma once

#include <tutti/compiler/passes/instruction_graph.h>

namespace tutti {

/// Merges each send that `order` marked into the receive before it: as `rcs`, as `rrcs`, or as
/// `rrs` where nothing but that send uses any chunk of the sum.
void fuse(InstructionGraph& graph);

}  // namespace tutti
