// The `assign_blocks` pass puts every instruction in a thread block. A block can own one incoming
// and one outgoing connection, on the same channel. The pass applies the user's block hints first.
// It then pairs an incoming with an outgoing connection in one block, in this order of priority:
//
//   1. the connections between which the most transfers are relayed, so that the relays can fuse
//      (but not around a ring with multi-chunk transfers, unless `packing.minimize_blocks` is set);
//   2. the connections to and from one peer, if each of their transfers fits in a FIFO;
//   3. with `packing.minimize_blocks`, any connections that are left, whatever their transfers.
//
// A local operation without a block hint joins the block of its last predecessor where it can.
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
