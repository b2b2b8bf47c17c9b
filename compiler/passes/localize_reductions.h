#pragma once

#include <tutti/dsl/chunk_graph.h>

namespace tutti {

/// For a runtime that cannot reduce as it receives: makes each reduction between ranks a send and
/// then a local reduction. The message lands in the destination where that is not the operand, and
/// otherwise in scratch of its own, so that no receive waits for another's reduction.
void localize_reductions(ChunkGraph& graph);

}  // namespace tutti
