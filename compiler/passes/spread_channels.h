#pragma once

#include <tutti/compiler/passes/instruction_graph.h>
#include <tutti/compiler/passes/packing.h>
#include <tutti/compiler/schedule/targets.h>

namespace tutti {

/// Moves transfers on to further channels where a connection has more than the packing's capacity,
/// or a rank has more peers on a channel than the target takes. Transfers that were on different
/// channels stay so, and those with a named block do not move. If the channels' numbers are then
/// past the target's, their gaps are closed.
void spread_channels(InstructionGraph& graph, const TargetRules& rules, const Packing& packing);

}  // namespace tutti
