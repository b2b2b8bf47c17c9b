// Turns capacities on physical links into capacities on pairs of ranks, so that trees can be packed
// on a graph with no switches. This is edge splitting, as in ForestColl (arXiv 2402.06787).
#pragma once

#include <tutti/compiler/synthesis/capacities.h>

namespace tutti::synthesis {

/// Divides each link's capacity among the pairs whose routes use it, as evenly as the cut condition
/// allows, and returns the capacities by pair. Returns nullopt if they violate the cut condition.
/// That can happen even if the links satisfy it, because a switch cannot multicast and a pair
/// cannot choose its route, or because the work budget runs out. Each value of `attempt` visits the
/// pairs in a different order.
std::optional<Capacities> remove_switches(const RankGraph& graph, const TreeDemand& demand,
                                          Capacities link_capacities, int attempt);

}  // namespace tutti::synthesis
