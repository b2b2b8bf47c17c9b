// Reductions in a fixed order, for programs whose floating-point result must not depend on the rank
// that computes it.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/program.h>
#include <tutti/topologies/topology.h>

#include <vector>

namespace tutti {

/// Writes `((terms[0] + terms[1]) + terms[2]) + ...` to the destination, and returns a reference to
/// it. There must be at least one term, and only the first may be at the destination.
TUTTI_API Chunk ordered_sum(const std::vector<Chunk>& terms, const SendTo& destination,
                            SourceLocation where = SourceLocation::current());

/// Returns, for each node, the ordered sum of input chunk `index` of its ranks. That sum is in
/// scratch on `node[rail % node.size()]`.
///
/// If there are several nodes, the rank `owner` leaves its sum to the next rank of its node. Pass
/// the rank that alone will add up the results, if there is one. Otherwise the execution plan would
/// merge its two sums into one operation. An operation may accumulate in a wider type, so the
/// rounding would depend on the owner's node.
TUTTI_API std::vector<Chunk> node_sums(Program& program, const Topology& topology, int index,
                                       int rail, std::optional<int> owner,
                                       SourceLocation where = SourceLocation::current());

}  // namespace tutti
