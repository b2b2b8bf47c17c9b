// Ways through a topology, for programs and errors that must follow its links.
#pragma once

#include <tutti/dsl/error.h>
#include <tutti/topologies/topology.h>

#include <vector>

namespace tutti {

/// The ranks on a path with the fewest hops, with both ends. Empty if there is none.
std::vector<int> shortest_path(const Topology& topology, int from, int to);

/// All ranks, from 0, in an order in which each is linked to the next and the last to the first.
/// The search is bounded; where it finds none, it throws a ProgramError.
std::vector<int> find_ring(const Topology& topology, Here where = Here::current());

}  // namespace tutti
