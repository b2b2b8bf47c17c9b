// Checks a user's program before any pass runs, so that errors point at the user's source lines.
#pragma once

#include <tutti/dsl/chunk_graph.h>
#include <tutti/topologies/topology.h>

namespace tutti {

/// Checks that the program has the topology's rank count, sends only over links that exist, and
/// computes its collective. Throws a ProgramError that names the source lines at fault.
void check(const ChunkGraph& graph, const Topology& topology);

}  // namespace tutti
