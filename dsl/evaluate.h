// Symbolic execution of a chunk graph, which finds the inputs that each chunk holds.
#pragma once

#include <tutti/dsl/chunk_graph.h>
#include <tutti/dsl/value_table.h>

#include <cstddef>

namespace tutti {

/// The symbolic value of every chunk (see value_table.h). For a reduction, `values.origin` returns
/// the index in the graph of the operation that performed it.
struct Evaluation {
  ValueTable values;
  PerChunk<Value> contents;
};

/// Executes the first `operations` operations of the graph on symbolic inputs.
Evaluation evaluate(const ChunkGraph& graph, std::size_t operations);

}  // namespace tutti
