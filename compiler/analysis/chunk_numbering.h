// Gives a dense integer, the chunk id, to every input and output chunk of every rank, and to each
// rank's scratch chunks up to the last one that a step uses. Addresses that alias, such as an input
// chunk and an output chunk of an in-place collective, get the same id.
#pragma once

#include <tutti/compiler/analysis/step_graph.h>
#include <tutti/dsl/api.h>
#include <tutti/dsl/collective.h>

#include <array>
#include <optional>
#include <vector>

namespace tutti {

/// The ranges of chunk ids that a step reads and writes. Both ranges have `count` chunks. An `re`
/// step also reads the range that it writes.
struct ChunkAccess {
  int read = none;   ///< The first chunk id of `src`, or `none` if the step does not read `src`.
  int write = none;  ///< The first chunk id of `dst`, or `none` if the step does not write `dst`.
  int count = 0;
};

class TUTTI_PRIVATE_API ChunkNumbering {
 public:
  /// Numbers the chunks, with the buffer sizes and the in-place mode of `collective`. Calls
  /// `on_error` and returns nullopt if a step's range lies outside its buffer, if a step's source
  /// and destination partly overlap, or if the steps use too much scratch.
  static std::optional<ChunkNumbering> build(const StepGraph& step_graph,
                                             const Collective& collective,
                                             const DiagnosticHandler& on_error = {});

  /// Returns the number of chunk ids.
  int size() const { return size_; }

  /// Returns the chunk id of `address` on `rank`.
  int at(int rank, Address address) const {
    return starts_[rank][static_cast<int>(address.buffer)] + address.offset;
  }

  /// Returns the chunks that the step at `node` of the graph accesses. A `nop` and a copy onto
  /// itself access none.
  ChunkAccess accesses_of(const StepGraph& step_graph, int node) const {
    const Step& step = step_graph.step(node);
    const int rank = step_graph.block_of(node).rank;
    const ChunkAccess access{.read = reads_src(step.type) ? at(rank, step.src) : none,
                             .write = writes_dst(step.type) ? at(rank, step.dst) : none,
                             .count = step.count};
    const bool is_no_op =
        step.type == StepType::nop || (step.type == StepType::cpy && access.read == access.write);
    return is_no_op ? ChunkAccess{} : access;
  }

 private:
  std::vector<std::array<int, 3>> starts_;  // First chunk ids, indexed by rank and BufferKind.
  int size_ = 0;
};

}  // namespace tutti
