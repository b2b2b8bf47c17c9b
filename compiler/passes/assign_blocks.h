// The `assign_blocks` pass puts every instruction in a thread block. A block can own one incoming
// and one outgoing connection, on the same channel. After the user's hints, the pass pairs:
//
//   1. the connections between which the most transfers are relayed, so that the relays can fuse;
//   2. the connections to and from one peer, if each of their transfers fits in a FIFO;
//   3. with `packing.minimize_blocks`, any connections that are left.
//
// A local operation joins the block of its last predecessor where it can.
//
// Requires: the channels are final.
//
// Guarantees: every instruction has a block, and every connection has one block at each end. The
// pairing affects only speed, because `order` avoids deadlock for any pairing.
#pragma once

#include <tutti/compiler/passes/block_packing.h>
#include <tutti/compiler/passes/instruction_graph.h>

namespace tutti {

void assign_blocks(InstructionGraph& graph, const BlockPacking& packing);

}  // namespace tutti
