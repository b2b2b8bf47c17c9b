// The `spread_channels` pass moves transfers to additional channels to meet a target's limits. A
// transfer moves if its connection already has `packing.capacity` transfers, or if one of its ranks
// would have more peers on the channel than the target's `max_blocks_per_channel`. A relay also
// moves to follow the transfer that it forwards. With a capacity of 2, three sends from rank 0 to
// rank 1 on channel 0 end up on channels 0, 0 and 1.
//
// Requires: `assign_channels` has run.
//
// Guarantees: transfers that were on different channels stay on different channels. A transfer with
// a named block does not move, even if its channel exceeds those limits. If the highest channel
// number is beyond the target's limit, the channels in use are renumbered from 0 without gaps.
#pragma once

#include <tutti/compiler/passes/block_packing.h>
#include <tutti/compiler/passes/instruction_graph.h>
#include <tutti/compiler/schedule/targets.h>

namespace tutti {

void spread_channels(InstructionGraph& graph, const TargetRules& rules,
                     const BlockPacking& packing);

}  // namespace tutti
