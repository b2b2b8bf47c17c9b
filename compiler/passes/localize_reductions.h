// The `localize_reductions` pass is for a runtime that cannot reduce as it receives (rccl). It
// turns each reduction between ranks into a send and a local reduction. If the local value that the
// reduction reads (`src` below) is not the destination, the message is received into the
// destination. Otherwise it is received into a new scratch buffer:
//
//   dst = received + src    =>    dst = received;      dst = dst + src
//   dst = received + dst    =>    scratch = received;  dst = dst + scratch
//
// Requires: nothing, but it uses less scratch after `forward_copies`.
//
// Guarantees: every reduction is local. No two messages share a scratch chunk, so no receive waits
// for the reduction of another message.
#pragma once

#include <tutti/dsl/chunk_graph.h>

namespace tutti {

void localize_reductions(ChunkGraph& graph);

}  // namespace tutti
