// The sparsest cut of a topology, which bounds the bandwidth of an alltoall.
#pragma once

#include <tutti/topologies/topology.h>

#include <vector>

namespace tutti {

/// Returns, for each vertex, whether it is inside a cut that minimizes the outgoing bandwidth per
/// pair of separated ranks. The result is exact for up to 20 vertices, and heuristic for more. The
/// topology must have at least two ranks.
std::vector<bool> find_sparsest_cut(const Topology& topology);

}  // namespace tutti
