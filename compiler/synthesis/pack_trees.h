// Synthesis for large messages: packs spanning trees (arborescences) into integer capacities, as in
// Edmonds' branching theorem.
#pragma once

#include <tutti/compiler/synthesis/allocate_capacity.h>
#include <tutti/compiler/synthesis/forest.h>

namespace tutti::synthesis {

/// Returns the spanning trees of `allocation.demand`, with no more trees on a pair than its
/// capacity.
Forest pack_trees(const RankGraph& graph, const CapacityAllocation& allocation);

}  // namespace tutti::synthesis
