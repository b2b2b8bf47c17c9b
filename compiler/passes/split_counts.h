#pragma once

#include <tutti/dsl/chunk_graph.h>

namespace tutti {

/// Cuts each operation of more than `most` chunks into nearly equal ones. Equal counts are cut
/// alike, so a chain of relays can still fuse.
void split_counts(ChunkGraph& graph, int most);

}  // namespace tutti
