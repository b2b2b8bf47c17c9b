// Symbolic execution of a schedule. The result gives the final value of every chunk as an
// expression in the input chunks.
#pragma once

#include <tutti/compiler/analysis/chunk_numbering.h>
#include <tutti/compiler/analysis/step_graph.h>
#include <tutti/dsl/mismatch.h>
#include <tutti/dsl/value_table.h>

#include <cstdint>
#include <span>
#include <vector>

namespace tutti {

class SymbolicState {
 public:
  struct UninitializedRead {
    int node = 0;
    Address chunk{};
  };

  /// Executes the steps in `order`, which must be topological. `collective` gives only the buffer
  /// sizes: every rank starts with a defined input, whatever the root. `chunk_ids` must outlive the
  /// state.
  SymbolicState(const StepGraph& step_graph, const ChunkNumbering& chunk_ids,
                const Collective& collective, std::span<const int> order);

  /// Returns the table of values. For a reduced value, ValueTable::origin gives the StepGraph node
  /// of the step that computed it.
  const ValueTable& values() const { return values_; }

  /// Returns the final value of an output chunk. The value is undefined if the chunk was never
  /// written, or was computed from an uninitialized chunk.
  Value output(int rank, int index) const;
  SymbolicOutputs outputs() const {
    return {values_, [this](int rank, int index) { return output(rank, index); }};
  }

  /// Returns each step that reads an uninitialized chunk, with the first such chunk.
  const std::vector<UninitializedRead>& uninitialized_reads() const { return uninitialized_reads_; }

 private:
  Value read(int node, int rank, Address chunk);
  Value combine(Value a, Value b, int node);

  const ChunkNumbering& chunk_ids_;
  ValueTable values_;
  std::vector<Value> contents_;  // Indexed by chunk id.
  std::vector<UninitializedRead> uninitialized_reads_;
};

}  // namespace tutti
