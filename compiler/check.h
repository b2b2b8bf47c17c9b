#pragma once

#include <tutti/dsl/chunk_graph.h>
#include <tutti/topologies/topology.h>

namespace tutti {

/// Holds a program against its collective and the topology's links. Throws a ProgramError that
/// blames the user's lines.
void check(const ChunkGraph& graph, const Topology& topology);

}  // namespace tutti
