// Numbers every chunk of every rank, so that two names for one chunk have one number.
#pragma once

#include <tutti/compiler/analysis/step_graph.h>
#include <tutti/dsl/collective.h>

#include <array>
#include <optional>
#include <vector>

namespace tutti {

/// The first cell of each range that a step touches.
struct ChunkAccess {
  int read = none;
  int write = none;
  int count = 0;
};

class ChunkNumbering {
 public:
  /// Gives nothing, and calls `on_error`, where a range lies outside its buffer or partly over
  /// the other range of its step.
  static std::optional<ChunkNumbering> build(const StepGraph& step_graph,
                                             const Collective& collective,
                                             const DiagnosticHandler& on_error = {});

  int size() const { return size_; }

  int at(int rank, Address address) const {
    return starts_[rank][static_cast<int>(address.buffer)] + address.offset;
  }

  /// A copy onto itself touches nothing.
  ChunkAccess accesses_of(const StepGraph& step_graph, int node) const {
    const Step& step = step_graph.step(node);
    const int rank = step_graph.block_of(node).rank;
    const ChunkAccess touch{.read = reads_src(step.type) ? at(rank, step.src) : none,
                            .write = writes_dst(step.type) ? at(rank, step.dst) : none,
                            .count = step.count};
    const bool idle =
        step.type == StepType::nop || (step.type == StepType::cpy && touch.read == touch.write);
    return idle ? ChunkAccess{} : touch;
  }

 private:
  std::vector<std::array<int, 3>> starts_;  // by rank and BufferKind
  int size_ = 0;
};

}  // namespace tutti
