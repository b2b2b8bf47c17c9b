#pragma once

#include <tutti/dsl/chunk_graph.h>

namespace tutti {

/// Makes each operation that reads a local copy read its original, and deletes the copies that
/// nothing then needs. So "copy the input to the output, then work in place" costs no copy.
///
/// Only an original that is never overwritten afterwards stands in. A copy that was made to get a
/// value out of harm's way stays, and no operation gains a dependency.
void forward_copies(ChunkGraph& graph);

}  // namespace tutti
