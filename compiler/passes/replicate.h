#pragma once

#include <tutti/dsl/chunk_graph.h>

namespace tutti {

/// Cuts every chunk in `instances`, and gives each operation to every instance with its count
/// unchanged. The result computes the same collective, whatever the mix of counts.
///
/// It runs before any dependency is known. So where the shares of two instances meet, they are
/// ordered like any other two operations.
ChunkGraph replicate(const ChunkGraph& graph, int instances);

}  // namespace tutti
