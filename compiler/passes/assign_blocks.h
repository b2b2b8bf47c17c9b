#pragma once

#include <tutti/compiler/passes/instruction_graph.h>
#include <tutti/compiler/passes/packing.h>

namespace tutti {

/// Gives every instruction a thread block, and every connection one block at each end.
///
/// A block can own one connection each way. It gets the pair along which most transfers are
/// forwarded, so that they can fuse; or else the two to and from one peer, where the messages fit
/// the FIFOs. These choices are for speed alone: `order` is safe with any.
void assign_blocks(InstructionGraph& graph, const Packing& packing);

}  // namespace tutti
