// The `forward_copies` pass is copy propagation followed by dead copy elimination. An operation
// that reads a local copy reads the original instead, and copies that are then unused are deleted.
// So "copy the input to the output, then work in place" costs no copy:
//
//   rank 1: output = input
//   rank 1: output = received + output    =>    rank 1: output = received + input
//
// Requires: nothing. Afterwards, the `operand` of a reduction between ranks (the local value that
// it combines with the received one) may differ from its destination.
//
// Guarantees: no operation has to wait for one that it did not already follow, because a copy is
// forwarded only if the original is never overwritten after it. A copy that saves a value from
// being overwritten stays.
#pragma once

#include <tutti/dsl/chunk_graph.h>

namespace tutti {

void forward_copies(ChunkGraph& graph);

}  // namespace tutti
