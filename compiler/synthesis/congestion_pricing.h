// Balances link loads by congestion pricing, a rip-up-and-reroute heuristic for multi-commodity
// flow. In each round, every chunk's route is removed and replaced by the cheapest one. A link's
// price grows with its load: linearly in the first round, and then exponentially, more steeply in
// each round.
#pragma once

#include <tutti/compiler/synthesis/forest.h>

namespace tutti::synthesis {

/// Returns one path for each chunk of an alltoall, ordered by source rank, then by destination
/// rank, then by chunk. The paths from a rank to itself have no edges.
Forest route_alltoall_by_price(const RankGraph& graph, int chunks_per_pair);

/// Returns alltoall paths in the same order, with one chunk per pair and the lowest latency.
Forest route_alltoall_by_latency(const RankGraph& graph);

/// Returns `trees` spanning trees for an allreduce. Each reduces one chunk to its root, and
/// broadcasts it over the same edges. Returns an empty forest if the bidirectional pairs do not
/// connect all ranks.
Forest spanning_trees_by_price(const RankGraph& graph, int trees);

}  // namespace tutti::synthesis
