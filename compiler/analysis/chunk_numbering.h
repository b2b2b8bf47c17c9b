// Gives a dense integer, the chunk id, to every input and output chunk of every rank, and to each
// rank's scratch chunks up to the last one that a step uses. Addresses that alias, such as an input
// chunk and an output chunk of an in-place collective, get the same id.
//
// In a gather or a scatter, only the root needs the larger buffer. On the other ranks, that buffer
// has ids only for the range that the steps use.
#pragma once

#include <tutti/compiler/analysis/step_graph.h>
#include <tutti/dsl/api.h>
#include <tutti/dsl/collective.h>
#include <tutti/dsl/support/index_span.h>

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

  /// Returns the chunks of a rank's input or output that have ids. No step accesses the others.
  IndexSpan numbered(int rank, BufferKind buffer) const {
    return numbered_[rank][static_cast<int>(buffer)];
  }

  /// Returns whether a chunk of the input or output has an id.
  bool has_id(int rank, Address address) const {
    return numbered(rank, address.buffer).contains(address.offset);
  }

  /// Returns the chunk id of `address` on `rank`. The chunk must have one.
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
  // Both are indexed by rank and BufferKind.
  std::vector<std::array<int, 3>> starts_;  // What `at` adds to an offset.
  std::vector<std::array<IndexSpan, 2>> numbered_;
  int size_ = 0;
};

}  // namespace tutti
