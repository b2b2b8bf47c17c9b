// Synthesis for medium message sizes: greedy matching of chunks to links in a time-expanded
// network, as in TACOS (arXiv 2304.05301).
#pragma once

#include <tutti/compiler/synthesis/allocate_capacity.h>
#include <tutti/compiler/synthesis/forest.h>

namespace tutti::synthesis {

/// Returns `trees_per_root` broadcast trees for each root of `allocation`, for chunks of
/// `chunk_bytes`. It simulates time: whenever a pair is idle, it sends a chunk that the sender has
/// and that has not been sent to the receiver. Among those, it picks the chunk that has been sent
/// to the fewest ranks. Each pair has the bandwidth that `allocation` gives it.
Forest greedy_matching(const RankGraph& graph, const CapacityAllocation& allocation,
                       int trees_per_root, double chunk_bytes);

}  // namespace tutti::synthesis
