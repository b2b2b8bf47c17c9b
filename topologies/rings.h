// Finds rings and chains: orders of the ranks in which each rank is linked to the next.
//
// Finding such an order is NP-hard, so the search is bounded, and throws a ProgramError at the
// caller's line if it finds none. The search prefers the order with the highest bottleneck
// bandwidth, and then an order that visits all ranks of a node before it leaves the node. The
// result is deterministic.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/error.h>
#include <tutti/topologies/topology.h>

#include <vector>

namespace tutti {

/// Returns a ring through all ranks: the last rank is also linked to the first.
TUTTI_API std::vector<int> find_ring(const Topology& topology,
                                     SourceLocation where = SourceLocation::current());

/// Returns a ring through only `ranks`, such as the ranks of one node. The ring starts at
/// `ranks[0]`.
TUTTI_API std::vector<int> find_ring(const Topology& topology, const std::vector<int>& ranks,
                                     SourceLocation where = SourceLocation::current());

/// Returns a chain through all ranks that starts at `first`. The last rank need not link to
/// `first`. Links are directed, so the reversed chain exists only if they are duplex.
TUTTI_API std::vector<int> find_chain(const Topology& topology, int first,
                                      SourceLocation where = SourceLocation::current());

}  // namespace tutti
