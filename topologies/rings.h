// Orders in which each rank is linked to the next.
//
// To find one is NP-hard, so the search is bounded: where it finds none, it throws a ProgramError
// at the caller's line. It prefers the order whose narrowest link is widest, and among those one
// that finishes each node before it goes on. The same topology gives the same order.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/error.h>
#include <tutti/topologies/topology.h>

#include <vector>

namespace tutti {

/// All ranks, such that the last is also linked to the first.
TUTTI_API std::vector<int> find_ring(const Topology& topology,
                                     SourceLocation where = SourceLocation::current());

/// The same through `ranks` only, such as those of a node. It starts with the first of them.
TUTTI_API std::vector<int> find_ring(const Topology& topology, const std::vector<int>& ranks,
                                     SourceLocation where = SourceLocation::current());

/// All ranks, starting with `first`.
TUTTI_API std::vector<int> find_chain(const Topology& topology, int first,
                                      SourceLocation where = SourceLocation::current());

}  // namespace tutti
