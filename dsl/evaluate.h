#pragma once

#include <tutti/dsl/chunk_graph.h>
#include <tutti/dsl/values.h>

#include <cstddef>

namespace tutti {

/// What every chunk holds. A reduction's origin is the number of its operation.
struct Evaluation {
  Values values;
  PerChunk<Value> held;
};

/// Plays the first `operations` operations of the graph on symbolic inputs.
Evaluation evaluate(const ChunkGraph& graph, std::size_t operations);

}  // namespace tutti
