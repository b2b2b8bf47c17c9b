// The dataflow of a schedule: how each output is computed from the inputs, and over which links.
//
// Copies, scratch indices, channels and thread blocks do not appear, nor does a value that reaches
// no output. Chunk k of an output part depends only on chunk k of input parts, so each k has a
// graph of its own. Neighbouring chunks with equal graphs share one.
#pragma once

#include <tutti/compiler/plan/execution_plan.h>
#include <tutti/compiler/verify/verified_schedule.h>

#include <vector>

namespace tutti {

struct DataflowNode {
  enum class Kind : std::uint8_t {
    input,     ///< Part `part` of the rank's input.
    hop,       ///< The value `a`, carried from its rank to this one.
    reduce,    ///< The reduction of `a` and `b`, which are on this rank.
    divide,    ///< The value `a`, which other nodes need undivided, divided by `divisor`.
    identity,  ///< The reduction of nothing.
  };

  Kind kind = Kind::input;
  int rank = 0;
  int a = none;
  int b = none;
  int part = none;
  int divisor = 1;  ///< Under avg, the result of a `reduce` or a `divide` is divided by this.
  int step = none;  ///< The schedule's step that receives a hop.
};

struct DataflowOutput {
  int node = 0;  ///< It is stored on the node's rank.
  int part = 0;

  bool operator==(const DataflowOutput&) const = default;
};

struct DataflowGraph {
  ChunkRange chunks{};
  std::vector<DataflowNode> nodes{};  ///< Each after its operands.
  std::vector<DataflowOutput> outputs{};
};

struct Dataflow {
  Collective collective;
  std::vector<DataflowGraph> graphs{};  ///< By ascending range of chunks.
};

/// Throws a UsageError if the schedule does not allow that in-place mode.
Dataflow build_dataflow(const VerifiedSchedule& schedule, bool in_place);

}  // namespace tutti
