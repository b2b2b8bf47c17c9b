#pragma once

#include <tutti/topologies/topology.h>

#include <vector>

namespace tutti {

/// By vertex: whether it is inside a cut with little bandwidth out of it for each pair of ranks
/// that it parts. It is the least on up to 20 vertices. Needs two ranks.
std::vector<bool> find_sparsest_cut(const Topology& topology);

}  // namespace tutti
