// The `replicate` pass makes `instances` copies of the program, which run in parallel on disjoint
// shares of the data. It splits every chunk into `instances` smaller chunks, and repeats each
// operation for each instance with its count unchanged. With 2 instances and a part of 3 chunks:
//
//   send input[0:2]    =>    send input[0:2]  (instance 0)
//                            send input[3:5]  (instance 1)
//
// Requires: a graph as the DSL recorded it, in which each reduction's operand is its destination.
//
// Guarantees: the result computes the same collective, for any mix of counts. If some range spans
// several parts, the chunks of two instances may overlap. Dependencies are not computed until
// `lower`, which orders such operations like any others.
#pragma once

#include <tutti/dsl/chunk_graph.h>

namespace tutti {

/// Throws a UsageError if the result would exceed the limits on operations or chunks.
ChunkGraph replicate(const ChunkGraph& graph, int instances);

}  // namespace tutti
