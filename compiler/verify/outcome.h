// What the steps leave in every chunk, in terms of the inputs.
#pragma once

#include <tutti/compiler/analysis/chunk_numbering.h>
#include <tutti/compiler/analysis/step_graph.h>
#include <tutti/dsl/mismatch.h>
#include <tutti/dsl/values.h>

#include <cstdint>
#include <span>
#include <vector>

namespace tutti {

class Outcome {
 public:
  struct BlindRead {
    int node = 0;
    Address chunk{};
  };

  /// Plays the steps in that order. `collective` gives only the sizes: every rank has an input.
  Outcome(const StepGraph& step_graph, const ChunkNumbering& cells, const Collective& collective,
          std::span<const int> order);

  /// A reduction's origin is its step.
  const Values& values() const { return values_; }

  Value output(int rank, int index) const;
  Outputs outputs() const {
    return [this](int rank, int index) { return output(rank, index); };
  }

  /// For each step that reads what nothing wrote, the first such chunk.
  const std::vector<BlindRead>& blind_reads() const { return blind_reads_; }

 private:
  Value read(int node, int rank, Address chunk);
  Value combine(Value a, Value b, int node);

  const ChunkNumbering& cells_;
  Values values_;
  std::vector<Value> held_;
  std::vector<BlindRead> blind_reads_;
};

}  // namespace tutti
